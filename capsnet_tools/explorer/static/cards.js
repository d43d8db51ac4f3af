// The tour's cards, in the article's order. Each has one idea, the tensors whose `shapes` lead into
// one another, a view to `show` and one thing to try. One with a `question` shows `before` first.

import { hasArticlesMargin, hasArticlesSquash } from "./article.js";
import { count, counted, format } from "./dom.js";
import { capsuleCount, capsuleDims, classCount, classDims } from "./network.js";
import { hasTiles, layers, network, shapeOf, shapeText, tensorNamed } from "./network.js";
import { sum } from "./tensor.js";
import { whyNoDrawing } from "./views/decoder.js";
import { EXPERIMENTS } from "./views/routing.js";

const tensor = (name) => ({ view: "tensor", tensor: name });
const square = (rows, columns) => `${rows}×${columns}`;
const shape = (...sizes) => shapeText([null, ...sizes]);
const [height, width, channels] = network.imageShape;
const [mPlus, mMinus] = network.margins;
const hasRounds = Boolean(network.stages.rounds) && !network.isRoutingEdited;
const secondLayer = network.stem === "article" ? layers[1] : null;

/** A question on a layer's rows and columns, if it is an unpadded one of the article's kind. */
function placesCard(layer, title, idea) {
  if (!layer || layer.isPooled || sum(layer.padding.flat())) return null;
  if (layer.strides[0] !== layer.strides[1]) return null;
  const { name, input, window, strides } = layer;
  const [before, after] = [input, name].map((each) => shapeOf(each).slice(1, 3));
  const fitting = before.map((size, axis) => size - window[axis] + 1);
  const steps = strides[0] > 1 ? ` in steps of ${strides[0]}` : "";
  const tempting = [before, fitting, fitting.map((n) => n - 1), before.map((n) => n >> 1)];
  return {
    title,
    shapes: [input, name],
    question: {
      text: `${idea} It is ${square(...window)}, and slides${steps} over ${square(...before)} places, never past the edge. How many places does ${name} have?`,
      right: square(...after),
      wrong: tempting.map((sizes) => square(...sizes)),
    },
    before: tensor(input),
    text:
      `The kernel fits at ${before[0]} − ${window[0]} + 1 = ${fitting[0]} places down. ` +
      (steps
        ? `Its step is called the stride: one in every ${strides[0]} leaves ${after[0]}. `
        : "") +
      `One kernel's results are called a map, and this layer has ${shapeOf(name)[3]} kernels.`,
    task: `Pick a place in ${name}, to see which pixels it is computed from.`,
    show: { view: "convolutions", depth: layer === layers[0] && secondLayer ? 1 : null },
  };
}

function capsulesCard() {
  const [rows, columns, kinds] = network.grid;
  const maps = kinds * capsuleDims;
  return {
    title: "Numbers become vectors",
    shapes: [layers.at(-1).name, "caps1_raw"],
    question: {
      text: `The last layer has ${maps} values at each of ${square(rows, columns)} places. They are cut into vectors of ${capsuleDims}, called primary capsules. How many are there?`,
      right: count(capsuleCount),
      wrong: [kinds, rows * columns * maps].map(count),
    },
    before: tensor(layers.at(-1).name),
    text: `Each place has ${maps} / ${capsuleDims} = ${kinds} kinds of capsule, and ${rows} × ${columns} × ${kinds} = ${count(capsuleCount)}. Nothing is computed: the numbers are only grouped.`,
    task: "Pick another place, and see which pixels its capsules describe.",
    show: { view: "capsules" },
  };
}

const KERNEL = "A kernel is a small square of learned numbers, or weights.";
const kernelCard = placesCard(layers[0], "A kernel slides over the image", KERNEL);

const ROUTING_CARDS = [
  {
    title: "Couplings begin equal",
    shapes: ["raw_weights", "routing_weights"],
    text: `Each primary capsule divides a total of 1 among the classes. Its share for a class is called a coupling. The shares come from raw weights by a softmax, which makes numbers positive and scales them to add up to 1. The raw weights start at 0, so each share is ${format(1 / classCount)}.`,
    task: "Choose another image. Does any coupling change in this first round?",
    show: tensor("routing_weights"),
  },
  {
    title: "The predictions are added up",
    shapes: ["caps2_predicted", "weighted_sum"],
    question: {
      text: "Each prediction is multiplied by its coupling. Then those of all the primary capsules are added up, for each class. What shape is left?",
      right: shape(1, classCount, classDims, 1),
      wrong: [shape(capsuleCount, 1, classDims, 1), shape(capsuleCount, classCount, 1, 1)],
    },
    before: tensor("routing_weights"),
    text: "The sum runs along axis 1, which is kept with a length of 1. Each class now has one vector, and a squash makes it the class capsule. That was one round.",
    task: "Pick a value, and see which primary capsules gave most to it.",
    show: tensor("weighted_sum"),
  },
  {
    title: "Routing by agreement",
    shapes: ["caps2_predicted", "agreement"],
    text: "A prediction's agreement is its dot product with the class capsule: multiply the two vectors' numbers in pairs, and add up. It is added to the raw weight, so a prediction that points the same way gains coupling in the next round. This is called routing. Here it is with six capsules of two numbers.",
    task: "Press Play, and watch capsule 6 leave A. Then drag it to the others.",
    show: { view: "toy", toyRound: 1 },
  },
  {
    title: "How much does routing change?",
    shapes: ["caps2_predicted", "caps2_output"],
    text: `This is the real network, which was trained with ${counted(network.rounds, "round")}. Its output is the last round's class capsules. ${EXPERIMENTS}`,
    task: "Step through the rounds. Does the longest capsule ever change?",
    show: { view: "routing" },
  },
  {
    title: "The softmax's axis matters",
    shapes: ["raw_weights", "routing_weights"],
    text: `The softmax must run along axis 2, the classes. Along axis 1, the primary capsules, the code still runs and every shape is the same, but a coupling starts at 1/${count(capsuleCount)} in place of 1/${classCount}.`,
    task: "Switch to the wrong axis, and watch the lengths.",
    show: { view: "routing" },
  },
];

export const CARDS = [
  {
    title: "An image is a tensor",
    shapes: ["X"],
    text: `This tour follows a capsule network as an article built it. A tensor is a block of numbers, and its shape lists the lengths of its axes, which are counted from 0. Axis 0, B, counts the images of a batch: here there is one. Then come ${height} rows, ${width} columns and ${counted(channels, "colour channel")}.`,
    task: "Draw on the image, and then pick a value below.",
    show: tensor("X"),
  },
  kernelCard,
  layers.length && {
    title: "One value of a convolution",
    shapes: ["X", layers[0].name],
    text: `${kernelCard ? "" : KERNEL} At each place, the kernel's weights are multiplied by the pixels under them, and the products are added up. This is a convolution. The sum is large where the image looks like the kernel. The article adds a learned bias, and its ReLU then turns a negative sum into 0.`,
    task: "Pick a dark value and a pale one. Then choose another map.",
    show: tensor(layers[0].name),
  },
  placesCard(secondLayer, "A second convolution", "The next kernel reads all those maps at once."),
  layers.length && capsulesCard(),
  network.squashCurve &&
    hasArticlesSquash && {
      title: "Squash turns length into confidence",
      shapes: ["caps1_raw", "caps1_output"],
      text: "A capsule's length is to say how sure it is that its pattern is there, and its direction how the pattern looks. Squash keeps the direction, and brings the length between 0 and 1.",
      task: "Set the length to 0.3, 1 and 4. Which shrinks to almost nothing?",
      show: { view: "squash" },
    },
  hasTiles && {
    title: "A part predicts the whole",
    shapes: [["caps1_output", "W"]],
    text: `Each of the ${classCount} possible answers, or classes, will have a capsule of ${classDims} numbers. A primary capsule predicts them with a learned ${square(classDims, capsuleDims)} matrix, so ${capsuleDims} numbers go in and ${classDims} come out. W holds such a matrix for each primary capsule and each class.`,
    task: "Pick a row of the matrix, and follow its sum.",
    show: { view: "prediction" },
  },
  hasTiles && {
    title: "All the predictions at once",
    shapes: ["caps1_output", "caps2_predicted"],
    question: {
      text: "Every primary capsule makes such a prediction for every class. With B images in a batch, what is the shape of them all?",
      right: shape(capsuleCount, classCount, classDims, 1),
      wrong: [shape(1, classCount, classDims, 1), shape(capsuleCount, classCount, capsuleDims, 1)],
    },
    before: { view: "prediction" },
    text: `The axes are the image, the primary capsule, the class, and a column of ${classDims}. One matmul, which multiplies many matrices at once, gives them all. For that, each capsule is first copied, or tiled, for every class, and W for every image.`,
    task: "Choose another capsule, and compare its copies and its predictions.",
    show: { view: "tiles" },
  },
  ...(hasRounds ? ROUTING_CARDS : []),
  {
    title: "The longest capsule is the answer",
    shapes: ["caps2_output", "y_proba"],
    text: `The ${classDims} numbers of each class capsule become one, its length. Each class is judged on its own, so the lengths need not add up to 1.`,
    task: "Draw something that is halfway between two classes, and see whether both grow.",
    show: tensor("y_proba"),
  },
  hasArticlesMargin && {
    title: "The margin loss",
    shapes: [["caps2_output", "T"], "L", "margin_loss"],
    text: `Training needs a loss: a number that says how wrong the lengths are. T has a 1 for the image's true class, its label, and a 0 for each other. L has each class's cost: the true one pays for being shorter than ${mPlus}, and any other for being longer than ${mMinus}. The costs are then added up.`,
    task: "Choose a wrong label, and see which classes now pay.",
    show: { view: "loss" },
  },
  {
    title: "A mask keeps one capsule",
    shapes: ["caps2_output", "decoder_input"],
    question: {
      text: "A small network, the decoder, is to draw the image again from one class capsule. A mask sets all the other capsules to 0, and then all are laid in one row. How long is the row?",
      right: count(classCount * classDims),
      wrong: [classDims, classCount + classDims].map(count),
    },
    before: tensor("caps2_output"),
    text: `The zeros stay, so it has ${classCount} × ${classDims} numbers, and where the others stand tells the class. Training keeps the label's capsule, and this page the answer's.`,
    task: "Choose an image of another class, and see which numbers are kept.",
    show: tensor("decoder_input"),
  },
  {
    title: "The decoder draws it again",
    shapes: ["decoder_input", "hidden1", "hidden2", "decoder_output"],
    text:
      "In a dense layer, each output is a weighted sum of all the inputs. The last has an output for each pixel. " +
      (whyNoDrawing ?? "Having to draw makes a capsule describe the image, and not only name it."),
    task: whyNoDrawing
      ? "Pick a pixel, and see how its value comes about."
      : "Move one slider at a time, and see what its number changes.",
    show: whyNoDrawing ? tensor("decoder_output") : { view: "decoder" },
  },
  {
    title: "One number to lower",
    shapes: [["margin_loss", network.lossHasDrawing && "reconstruction_loss"], "loss"],
    text:
      (network.parts.loss || !network.lossHasDrawing
        ? "This network's loss is not the article's."
        : `The reconstruction loss is the mean of the drawing's squared errors. It is multiplied by a constant called alpha, here ${format(network.alpha)}, and added to the margin loss.`) +
      " Training nudges the weights so as to lower the loss, batch after batch.",
    task: "Choose another image, and see the loss follow.",
    show: tensor("loss"),
  },
].filter(Boolean);

// An edit or a part may have taken a tensor away.
for (const card of CARDS) {
  const present = card.shapes.map((step) => [step].flat().filter(tensorNamed));
  card.shapes = present.filter((step) => step.length);
}
