// What each tile copies, and why.

import { largest } from "../colours.js";
import {
  capsuleSlider,
  chosenCapsule,
  chosenClass,
  classChoice,
  tensorLink,
  zeroNote,
} from "../controls.js";
import { box, code, count, fit, html, note, paragraph } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import {
  capsuleCount,
  classCount,
  hasTiles,
  network,
  shapeOf,
  shapeText,
  tensorNamed,
} from "../network.js";
import { ALL } from "../tensor.js";

export const whyNoTiles =
  network.routing === "dynamic"
    ? "The script has been edited, so that no one set of tiles leads from the primary capsules to the classes."
    : `This network's routing is ${network.routing}, so the page cannot show the article's tiles and rounds.`;
const REASONS = {
  W_tiled: "A copy for each image: every image meets the same matrices.",
  caps1_output_tiled: "A copy for each class: every class's matrix meets the same capsule.",
  caps2_output_round_1_tiled:
    "A copy for each primary capsule: every prediction is compared with the same result.",
};
const MATRIX = ["output", "input"]; // dimensions

function small(axes, values, limit, caption = "") {
  const heatmap = new Heatmap(axes, {
    size: fit(128, 64),
    cell: fit(8, 4),
    hasLegend: false,
    caption,
  });
  return heatmap.show(values, "signed", limit).node;
}

export default function tiles() {
  if (!hasTiles) return { title: "Why tile?", whyNot: whyNoTiles };
  const [chosen, byClass, byImage] = [capsuleSlider(), box("row"), box("product")];
  const [classes, zero] = [classChoice(), zeroNote()];
  const rows = Object.entries(REASONS)
    .filter(([name]) => tensorNamed(name)?.copyOf)
    .map(([name, why]) => {
      const [before, after] = [tensorNamed(name).copyOf.name, name].map((each) =>
        shapeText(shapeOf(each)),
      );
      return paragraph(tensorLink(name), " ", code(`${before} → ${after}`), html("br"), why);
    });
  return {
    title: "Why tile?",
    intro: [
      paragraph(
        `Each image needs ${count(capsuleCount)} × ${classCount} small products: every primary ` +
          "capsule with its matrix for every class. The article does them all in one matmul. So it " +
          "copies each input along the axis that it lacks, until the two line up.",
      ),
    ],
    controls: [chosen, classes.node, zero],
    figures: [
      box("", html("h3", {}, "Each class has its own matrix, and a copy of the capsule"), byClass),
      box("", html("h3", {}, "Each image of a batch has a copy of the matrices"), byImage),
    ],
    more: [
      rows,
      note(
        "The matmul of the article's TensorFlow needed the copies. Today's broadcasts, and would " +
          "give the same without them. They change no number, and only cost memory: with --fast, " +
          "capsnet makes none.",
      ),
    ],
    async show(pass) {
      const capsule = await chosenCapsule(pass);
      const found = await pass.get("W", "caps1_output_tiled", "caps2_predicted");
      const labels = [...new Set([chosenClass(pass), ...pass.answers])].slice(0, fit(3, 2));
      const values = labels.map((label) =>
        found.map((each) => each.pick(0, capsule, label, ALL, ALL)),
      );
      const limit = largest(values);
      chosen.show(capsule);
      classes.show();
      zero.show(values[0][1]);
      const products = values.map(([matrix, copy, prediction], place) =>
        box(
          "soft",
          "Class ",
          html("bdi", {}, network.classes[labels[place]]),
          box(
            "product",
            small(MATRIX, matrix, limit),
            "×",
            small(["input", ""], copy, limit),
            "=",
            small(["output", ""], prediction, limit),
          ),
        ),
      );
      byClass.replaceChildren(...products);
      const copy = (caption) => small(MATRIX, values[0][0], limit, caption);
      byImage.replaceChildren(copy("in W"), "→", ...["image 0", "image 1", "image 2"].map(copy));
    },
  };
}
