// The whole graph from X to loss, in stages, each of which opens into its tensors.

import { differences } from "../article.js";
import { chosenCapsule, chosenClass, tensorLink } from "../controls.js";
import { box, format, html, paragraph } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { imageCanvas } from "../image/canvas.js";
import {
  byPlace,
  classCount,
  hasTiles,
  inRound,
  layers,
  network,
  shapeOf,
  shapeText,
  tensorNamed,
} from "../network.js";
import { ALL, lengthOf, mean, most } from "../tensor.js";
import { whyNoDrawing } from "./decoder.js";

const SHOWN_CLASSES = [0, Math.min(classCount, 16)];
const BY_CLASS = [classCount > 16 ? "class 0 to 15" : "class", "dimension"];
const small = (axes) => new Heatmap(axes, { size: 76, cell: 19 });

/** A heatmap, and a function that fills it from a pass. */
function pictured(axes, kind, valuesOf, limitOf = () => undefined) {
  const heatmap = small(axes);
  const show = async (pass) => {
    const values = await valuesOf(pass);
    heatmap.show(values, kind, limitOf(values));
  };
  return { node: heatmap.node, show };
}

function asImage(name, shape) {
  const heatmap = small(ROWS_AND_COLUMNS);
  const show = async (pass) =>
    heatmap.showCanvas(imageCanvas((await pass.get(name))[0].data, shape));
  return { node: heatmap.node, show };
}

function asNumber(name) {
  const node = html("strong");
  return {
    node,
    show: async (pass) => (node.textContent = format((await pass.get(name))[0].at())),
  };
}

function stages(names) {
  const first = async (pass, name) => (await pass.get(name))[0];
  const places = layers.length ? ROWS_AND_COLUMNS : ["capsules", "in their order"];
  const asPlaces = (values, summary) => (network.grid[0] > 1 ? byPlace(values, summary) : [values]);
  const couplings = hasTiles ? inRound("routing_weights", network.rounds) : "couplings";
  const hasCouplings = hasTiles
    ? tensorNamed(couplings)?.shape[2] === classCount
    : network.namesCouplings;
  const after = (name) => names[names.indexOf(name) + 1];
  const firstOfCapsules = tensorNamed("caps1_raw") ? "caps1_raw" : "caps1_output";
  return [
    { title: "Image", from: "X", text: "The pixels go in.", picture: asImage("X") },
    {
      title: layers.length ? "Convolutions" : "Features",
      from: names[1],
      shape: names[names.indexOf(firstOfCapsules) - 1],
      text: layers.length
        ? `Kernels find small patterns. Shown: the mean of ${layers.at(-1).name}'s maps.`
        : "The first layers describe the image.",
      picture:
        layers.length &&
        pictured(ROWS_AND_COLUMNS, "size", async (pass) =>
          (await first(pass, layers.at(-1).name)).meanOfMaps(),
        ),
    },
    {
      title: "Primary capsules",
      from: firstOfCapsules,
      shape: "caps1_output",
      text: "Values are grouped into vectors. Shown: how long they are.",
      picture: pictured(places, "size", async (pass) =>
        asPlaces((await first(pass, "caps1_output")).pick(0, ALL, ALL).map(lengthOf), mean),
      ),
    },
    {
      title: "Predictions",
      from: after("caps1_output"),
      shape: hasTiles ? "caps2_predicted" : "W",
      text: hasTiles
        ? "Each capsule guesses at every class. Shown: one capsule's guesses."
        : "W holds the weights that the routing works with.",
      picture:
        hasTiles &&
        pictured(BY_CLASS, "signed", async (pass) =>
          (await first(pass, "caps2_predicted")).pick(
            0,
            await chosenCapsule(pass),
            SHOWN_CLASSES,
            ALL,
          ),
        ),
    },
    {
      title: "Routing",
      from: after(hasTiles ? "caps2_predicted" : tensorNamed("W") ? "W" : "caps1_output"),
      shape: couplings,
      text:
        (network.routing === "dynamic"
          ? "Guesses that agree count for more."
          : `It is done by ${network.routing}.`) +
        (hasCouplings ? " Shown: the strongest couplings to one class." : ""),
      picture:
        hasCouplings &&
        pictured(
          places,
          "coupling",
          async (pass) =>
            asPlaces((await first(pass, couplings)).pick(0, ALL, chosenClass(pass)), most),
          (values) => Math.max(2 / classCount, most(values.flat())),
        ),
    },
    {
      title: "Class capsules",
      from: "caps2_output",
      text: "Each class has a vector. The longest is the answer.",
      picture: pictured(BY_CLASS, "signed", (pass) => pass.capsules.pick(0, 0, SHOWN_CLASSES, ALL)),
    },
    {
      title: "Margin loss",
      from: "y",
      shape: "margin_loss",
      text: "A true class's capsule should be long, and the others short.",
      picture: asNumber("margin_loss"),
    },
    {
      title: "Decoder",
      from: "mask_with_labels",
      shape: "decoder_output",
      text: whyNoDrawing ?? "The image is drawn again from one capsule.",
      picture: asImage("decoder_output", network.drawnShape),
    },
    {
      title: "Loss",
      from: "X_flat",
      shape: "loss",
      text: "Training changes the weights so as to lower it.",
      picture: asNumber("loss"),
    },
  ];
}

export default function overview() {
  const names = network.tensors.map((tensor) => tensor.name);
  const all = stages(names);
  const cards = all.map(({ title, from, shape = from, text, picture }, place) => {
    const end = place + 1 < all.length ? names.indexOf(all[place + 1].from) : names.length;
    const own = names.slice(names.indexOf(from), end);
    return html(
      "li",
      {},
      html("h3", {}, `${place + 1}. ${title}`),
      own.includes(shape) ? html("div", { class: "shape" }, shapeText(shapeOf(shape))) : null,
      box("thumbnail", picture?.node, html("p", { class: "soft" }, text)),
      html(
        "details",
        { hidden: !own.length },
        html("summary", {}, own.length === 1 ? "Its tensor" : `Its ${own.length} tensors`),
        box("chips", ...own.map((name) => tensorLink(name))),
      ),
    );
  });
  const listed = html("ul", {}, ...differences.map(({ text }) => html("li", {}, text)));
  const heading = html("h3", {}, "How this network differs from the article's");
  return {
    title: "From X to loss",
    intro: [
      paragraph(
        "Draw on the image, and everything follows. In a shape, B is the number of images, which " +
          "the article prints as a question mark.",
      ),
    ],
    figures: [html("ol", { class: "stages" }, cards)],
    notes: [differences.length ? box("note", heading, listed) : null],
    more: network.credit ? [html("p", { class: "soft" }, network.credit)] : [],
    async show(pass) {
      for (const { picture } of all) await picture?.show?.(pass);
    },
  };
}
