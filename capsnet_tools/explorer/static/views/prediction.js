// One matrix times one capsule.

import { arithmeticPanel } from "../arithmetic/panel.js";
import { differenceNote } from "../article.js";
import { largest } from "../colours.js";
import { capsuleSlider, chosenCapsule, chosenClass, classChoice, zeroNote } from "../controls.js";
import { box, fit, paragraph } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleDims, classDims, hasTiles } from "../network.js";
import * as state from "../state.js";
import { ALL } from "../tensor.js";
import { whyNoTiles } from "./tiles.js";

export default function prediction() {
  const title = "One matrix times one capsule";
  if (!hasTiles) return { title, whyNot: whyNoTiles };
  const arithmetic = arithmeticPanel();
  let shown = null;
  function point(row) {
    matrix.mark([row, 0, 1, capsuleDims]);
    result.mark([row, 0]);
    const index = [0, shown.capsule, shown.label, row, 0];
    return arithmetic.explain("caps2_predicted", index, shown.pass);
  }
  const events = { onPoint: point, onPick: (at) => state.set({ at }) };
  const sizes = { size: fit(288, 144), cell: fit(18, 9), hasLegend: false };
  const matrix = new Heatmap(["output dimension", "input dimension"], {
    ...sizes,
    caption: "The matrix",
    hasLegend: true,
    ...events,
  });
  const vector = new Heatmap(["input dimension", ""], { ...sizes, caption: "Capsule" });
  const result = new Heatmap(["output dimension", ""], {
    ...sizes,
    caption: "Prediction",
    ...events,
  });
  const [capsules, classes, zero] = [capsuleSlider(), classChoice(), zeroNote()];
  return {
    title,
    intro: [
      paragraph(
        `A primary capsule describes a part in ${capsuleDims} numbers. Its matrix for a class turns ` +
          `them into the ${classDims} numbers that the whole should have, if the part belongs to that ` +
          "class. Each row of the matrix, times the capsule, gives one of them. Pick a row.",
      ),
    ],
    controls: [capsules, classes.node, zero],
    figures: [box("product", matrix.node, "×", vector.node, "=", result.node), arithmetic],
    notes: [differenceNote("W", "caps2_predicted")],
    async show(pass) {
      const [capsule, label] = [await chosenCapsule(pass), chosenClass(pass)];
      const found = await pass.get("W", "caps1_output_tiled", "caps2_predicted");
      const values = found.map((each) => each.pick(0, capsule, label, ALL, ALL));
      shown = { capsule, label, pass };
      capsules.show(capsule);
      classes.show();
      zero.show(values[1]);
      [matrix, vector, result].forEach((each, k) =>
        each.show(values[k], "signed", largest(values)),
      );
      await point(state.whole("at", 0, classDims - 1, 0));
    },
  };
}
