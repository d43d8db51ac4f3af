// The tour's cards, in the article's order. Each has one idea, sets the page to `show` it, and
// gives one thing to try. One with a `question` shows `before` until the student has answered.

import { hasArticlesMargin, hasArticlesSquash } from "./article.js";
import { count, counted, format } from "./dom.js";
import {
  capsuleCount,
  capsuleDims,
  classCount,
  classDims,
  hasTiles,
  layers,
  network,
  shapeOf,
  shapeText,
} from "./network.js";
import { sum } from "./tensor.js";
import { whyNoDrawing } from "./views/decoder.js";
import { EXPERIMENTS } from "./views/routing.js";

const tensor = (name) => ({ view: "tensor", tensor: name });
const square = (rows, columns) => `${rows}×${columns}`;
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

  const tempting = [
    before,
    fitting,
    fitting.map((size) => size - 1),
    before.map((size) => size >> 1),
  ];
  return {
    title,
    question: {
      text: `${idea} It is ${square(...window)}, and slides${steps} over ${square(...before)} places, never past the edge. How many places does ${name} have?`,
      right: square(...after),
      wrong: tempting.map((sizes) => square(...sizes)),
    },
    before: tensor(input),
    text:
      `The kernel fits at ${before[0]} − ${window[0]} + 1 = ${fitting[0]} places down. ` +
      (steps ? `Taking one in every ${strides[0]} leaves ${after[0]}. ` : "") +
      `Each of the layer's ${shapeOf(name)[3]} kernels makes one such map.`,
    task: `Point at ${name}, to see which pixels a place is computed from.`,
    show: { view: "convolutions", depth: layer === layers[0] && secondLayer ? 1 : null },
  };
}

function capsulesCard() {
  const [rows, columns, kinds] = network.grid;
  const maps = kinds * capsuleDims;
  return {
    title: "Numbers become vectors",
    question: {
      text: `The last layer has ${maps} values at each of ${square(rows, columns)} places. They are cut into vectors of ${capsuleDims}, called primary capsules. How many are there?`,
      right: count(capsuleCount),
      wrong: [kinds, rows * columns * maps].map(count),
    },
    before: tensor(layers.at(-1).name),
    text: `Each place has ${maps} / ${capsuleDims} = ${kinds}, and ${rows} × ${columns} × ${kinds} = ${count(capsuleCount)}. Nothing is computed: the numbers are only grouped.`,
    task: "Pick another place, and see which pixels its capsules describe.",
    show: { view: "capsules" },
  };
}

function tilesCard() {
  const shape = (...sizes) => shapeText([null, ...sizes, 1]);
  return {
    title: "All the predictions at once",
    question: {
      text: "Every primary capsule makes such a prediction for every class. With B images in a batch, what is the shape of them all?",
      right: shapeText(shapeOf("caps2_predicted")),
      wrong: [shape(1, classCount, classDims), shape(capsuleCount, classCount, capsuleDims)],
    },
    before: { view: "prediction" },
    text: `The axes are the image, the primary capsule, the class, and a column of ${classDims}. To get them from one matmul, the article first copies each capsule for every class, and the matrices for every image.`,
    task: "Choose another capsule. Its copies stay alike, while its predictions differ.",
    show: { view: "tiles" },
  };
}

export const CARDS = [
  {
    title: "An image is a tensor",
    text: `A tensor is a block of numbers. This one, X, has ${height} rows, ${width} columns and ${counted(channels, "channel")}, from 0 for black to 1 for white. Its first axis, B, counts the images: here there is one.`,
    task: "Draw on the image, and then point at a value below.",
    show: tensor("X"),
  },
  placesCard(
    layers[0],
    "A kernel slides over the image",
    "A kernel is a small square of learned weights.",
  ),
  layers.length && {
    title: "One value of a convolution",
    text: "At each place, the kernel's weights are multiplied by the pixels under them, and the products are added up. The sum is large where the image looks like the kernel.",
    task: "Point at a dark value and at a pale one. Then choose another map.",
    show: tensor(layers[0].name),
  },
  placesCard(secondLayer, "A second convolution", "The next kernel reads all those maps at once."),
  layers.length && capsulesCard(),
  network.squashCurve &&
    hasArticlesSquash && {
      title: "Squash turns length into confidence",
      text: "A capsule's length is to say how sure it is that its pattern is there, and its direction how the pattern looks. Squash keeps the direction, and brings the length between 0 and 1.",
      task: "Set the length to 0.3, 1 and 4. Which shrinks to almost nothing?",
      show: { view: "squash" },
    },
  hasTiles && {
    title: "A part predicts the whole",
    text: `Each class will have a capsule of ${classDims} numbers. A primary capsule guesses at them with a learned ${square(classDims, capsuleDims)} matrix, of which it has one for each class.`,
    task: "Point at a row of the matrix, and follow its sum.",
    show: { view: "prediction" },
  },
  hasTiles && tilesCard(),
  hasRounds && {
    title: "Couplings begin equal",
    text: `A class capsule is the sum of its predictions, each times a coupling, and then squashed. A softmax makes each primary capsule divide a total of 1 among the classes. At first it gives each ${format(1 / classCount)}.`,
    task: "Choose another image. Does any coupling change in this first round?",
    show: tensor("routing_weights"),
  },
  hasRounds && {
    title: "Routing by agreement",
    text: "After each round, a prediction that points the way its class's capsule does gains coupling, at the cost of the other classes. This toy has six capsules, two classes and two dimensions.",
    task: "Press Play, and watch capsule 6 leave A. Then drag it to the others.",
    show: { view: "toy" },
  },
  hasRounds && {
    title: "How much does routing change?",
    text: `This is the real network, which was trained with ${counted(network.rounds, "round")}. See how far the couplings have moved by then. ${EXPERIMENTS}`,
    task: "Step through the rounds. Does the longest capsule ever change?",
    show: { view: "routing" },
  },
  hasRounds && {
    title: "The softmax's axis matters",
    text: `The softmax must divide each primary capsule among the classes, along axis 2. Along axis 1 the code still runs and every shape is the same, but a coupling starts at 1/${count(capsuleCount)} in place of 1/${classCount}.`,
    task: "Switch to the wrong axis, and watch the lengths.",
    show: { view: "routing" },
  },
  {
    title: "The longest capsule is the answer",
    text: "These are the lengths of the class capsules. Each class is judged on its own, so they need not add up to 1.",
    task: "Draw something that is halfway between two classes, and see whether both grow.",
    show: tensor("y_proba"),
  },
  hasArticlesMargin && {
    title: "The margin loss",
    text: `Training needs a number that says how wrong the lengths are. A true class pays for being shorter than ${mPlus}, and any other for being longer than ${mMinus}.`,
    task: "Choose a wrong label, and see which classes now pay.",
    show: { view: "loss" },
  },
  !whyNoDrawing() && {
    title: "The decoder draws it again",
    text: `A small network must redraw the image from one class capsule. So the capsule's ${classDims} numbers come to describe the image, and not only to name it.`,
    task: "Move one slider at a time, and see what its dimension changes.",
    show: { view: "decoder" },
  },
  {
    title: "One number to lower",
    text: network.parts.loss
      ? "This network has a loss of its own. Training nudges the weights so as to lower it, batch after batch."
      : "The loss is the margin loss, plus alpha times the drawing's error. Training nudges the weights so as to lower it, batch after batch. That is the whole network.",
    task: "Choose another image, and see the loss follow. Then finish, and try other sizes.",
    show: tensor("loss"),
  },
].filter(Boolean);
