// What each dimension of a class capsule means, and two overlapping digits drawn apart.

import { box, button, html, paragraph, slider } from "../dom.js";
import { Heatmap, pictureCanvas } from "../heatmap.js";
import { classChoice, shapeOf } from "../shared.js";
import * as state from "../state.js";

const TINTS = ["rgb(255,70,30)", "rgb(0,200,110)"];
const CAVEATS = {
  softmax:
    "This decoder ends in the article's softmax. Its pixels must add up to 1, so it draws black. Train with --decoder-activation sigmoid to see drawings.",
  untrained:
    "This run gave the reconstruction no weight in its loss, so its decoder has learned nothing.",
};

function tinted(picture, tint) {
  const canvas = pictureCanvas(picture);
  const context = Object.assign(canvas.getContext("2d"), {
    globalCompositeOperation: "multiply",
    fillStyle: tint,
  });
  context.fillRect(0, 0, canvas.width, canvas.height);
  return canvas;
}

export default function decoder(network, input) {
  const dimensions = shapeOf(network, "caps2_output_masked")[3];
  const nudges = () =>
    state.numbers("nudges", dimensions)?.map(Number) ?? Array(dimensions).fill(0);
  const sliders = nudges().map((_, dimension) =>
    slider(String(dimension), { min: -0.5, max: 0.5, step: 0.025 }, (value) =>
      state.set({ nudges: nudges().with(dimension, value).join() }),
    ),
  );
  const label = classChoice(network);
  const drawing = new Heatmap({ size: 300 });
  const apart = [0, 1, 2].map(() => new Heatmap({ size: 170 }));
  const pairText = network.readsPairs
    ? "This network was trained on pairs. Each of its two longest capsules draws its own digit."
    : "Lay a second digit over the first, with Overlay. This network was trained on single images; explore --checkpoint pretrained-overlap opens one that was trained on pairs.";
  const pairRow = box(
    "row",
    apart.map((each) => each.node),
  );
  const pairs = [
    html("h2", {}, "The two longest capsules, drawn apart"),
    paragraph(pairText),
    pairRow,
  ];
  const nudging = [
    html("h2", {}, "What the dimensions mean"),
    paragraph(
      `The decoder draws the image from the ${dimensions} numbers of one capsule. Add a little to one of them, and see what it stands for. Nobody chose these meanings: training found them.`,
    ),
    ...(CAVEATS[network.decoder] ? [html("p", { class: "note" }, CAVEATS[network.decoder])] : []),
    box(
      "controls",
      label,
      button("Reset", () => state.set({ nudges: null })),
    ),
    box("row", drawing.node, box("dimensions", sliders)),
  ];
  return {
    nodes: network.readsPairs ? [...pairs, ...nudging] : [...nudging, ...pairs],
    asked: () => ({ nudges: nudges() }),
    show(view) {
      label.show(state.text("class"));
      sliders.forEach((each, dimension) => each.show(nudges()[dimension]));
      drawing
        .showPicture(view.drawing)
        .describe(`Drawn from the capsule of ${network.classes[view.class]}`);
      pairRow.hidden = input.asked().input.second === undefined;
      const layers = view.apart.map((each, place) => tinted(each.drawing, TINTS[place]));
      layers.forEach((layer, place) =>
        apart[place].showPicture(layer).describe(network.classes[view.apart[place].class]),
      );
      const both = tinted(view.apart[0].drawing, TINTS[0]);
      Object.assign(both.getContext("2d"), { globalCompositeOperation: "lighter" }).drawImage(
        layers[1],
        0,
        0,
      );
      apart[2].showPicture(both).describe("Both");
    },
  };
}
