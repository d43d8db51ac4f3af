// What each dimension of a class capsule means, and two overlapping digits drawn apart.

import { differenceNote } from "../article.js";
import { chosenClass, classChoice } from "../controls.js";
import { box, button, fit, html, paragraph, slider } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { imageCanvas } from "../image/canvas.js";
import { overlay } from "../image/chosen.js";
import { classDims, network, tensorNamed } from "../network.js";
import * as state from "../state.js";
import { range } from "../tensor.js";

const TINTS = ["rgb(255,70,30)", "rgb(0,200,110)"];
const NUDGE = { min: -0.5, max: 0.5, step: 0.01 };

export const whyNoDrawing = !network.lossHasDrawing
  ? "This network's loss leaves the drawing out, so its decoder has learned nothing."
  : tensorNamed("decoder_output").layer?.activation === "softmax"
    ? "This decoder ends in the article's softmax. Its pixels must add up to 1, so it draws black. Train with --decoder-activation sigmoid to see drawings."
    : null;

function tinted(drawing, tint) {
  const context = imageCanvas(drawing, network.drawnShape).getContext("2d");
  Object.assign(context, { globalCompositeOperation: "multiply", fillStyle: tint });
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  return context;
}

function drawnApart() {
  const maps = range(3).map(() => new Heatmap(ROWS_AND_COLUMNS, { size: fit(130, 92) }));
  const node = html(
    "div",
    { id: "apart" },
    html("h3", {}, "The two longest capsules, drawn apart"),
    box("row", ...maps.map((each) => each.node)),
    network.readsPairs
      ? null
      : html("p", { class: "soft" }, "This network was trained on single images."),
  );
  node.show = async (pass) => {
    const both = tinted(await pass.drawingOf(pass.answers[0]), "black");
    both.globalCompositeOperation = "lighter";
    for (const [place, label] of pass.answers.slice(0, 2).entries()) {
      const { canvas } = tinted(await pass.drawingOf(label), TINTS[place]);
      maps[place].showCanvas(canvas).describe(network.classes[label]);
      both.drawImage(canvas, 0, 0);
    }
    maps[2].showCanvas(both.canvas).describe("Both");
  };
  return node;
}

export default function decoder() {
  const within = (nudge) => Math.min(NUDGE.max, Math.max(NUDGE.min, nudge ?? 0));
  const nudges = () => (state.numbers("nudges", classDims) ?? Array(classDims).fill(0)).map(within);
  const sliders = range(classDims).map((dimension) => {
    const nudge = (value) => state.set({ nudges: nudges().with(dimension, value).join() });
    return slider(String(dimension), NUDGE, nudge, `Dimension ${dimension}`);
  });
  const [classes, apart] = [classChoice(), drawnApart()];
  const drawing = new Heatmap(ROWS_AND_COLUMNS, { size: fit(200, 100) });
  const nudging = box("nudging", drawing.node, box("dimensions", sliders));
  return {
    title: "What the dimensions mean",
    intro: [
      paragraph(
        whyNoDrawing ??
          `The decoder draws the image from the ${classDims} numbers of one capsule. Add a little to ` +
            "one of them, and see what it stands for. Nobody chose these meanings: training found them.",
      ),
    ],
    controls: [classes.node, button("Reset", () => state.set({ nudges: null }))],
    figures:
      network.readsPairs && state.text("card") === null ? [apart, nudging] : [nudging, apart],
    notes: [whyNoDrawing ? null : differenceNote("decoder_output")],
    async show(pass) {
      const label = chosenClass(pass);
      classes.show();
      sliders.forEach((each, dimension) => each.show(nudges()[dimension]));
      drawing.showCanvas(imageCanvas(await pass.drawingOf(label, nudges()), network.drawnShape));
      drawing.describe(`From the capsule of ${network.classes[label]}`);
      apart.hidden = !network.readsPairs && overlay() === null;
      if (!apart.hidden) await apart.show(pass);
    },
  };
}
