// One matrix times one capsule.

import { largest } from "../colours.js";
import { box, html, paragraph } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { arithmeticPanel, capsuleSlider, classChoice, shapeOf } from "../shared.js";
import * as state from "../state.js";

export default function prediction(network, input) {
  const arithmetic = arithmeticPanel(input);
  const hasPredictions = network.views.includes("tiles");
  const [dims, inputDims] = shapeOf(network, "W").slice(3);
  let [shown, pointedRow] = [null, 0];
  function point(row) {
    pointedRow = row;
    matrix.mark([row, 0, 1, shown.vector.length]);
    result.mark([row, 0]);
    if (hasPredictions)
      arithmetic.explain("caps2_predicted", [0, shown.capsule, shown.class, row, 0]);
  }
  const sizes = { size: 544, cell: 34 };
  const matrix = new Heatmap({ ...sizes, caption: "Wij", onPoint: point });
  const vector = new Heatmap({ ...sizes, caption: "ui", hasLegend: false });
  const result = new Heatmap({ ...sizes, caption: "uji", hasLegend: false, onPoint: point });
  const [capsule, label] = [capsuleSlider(network), classChoice(network)];
  const sign = (text) => html("span", { class: "sign" }, text);
  return {
    nodes: [
      html("h2", {}, "One matrix times one capsule"),
      paragraph(
        `A primary capsule describes a part in ${inputDims} numbers. Its matrix for a class turns them into the ${dims} numbers that the whole should have, if the part belongs to that class. ` +
          "Each row of the matrix, times the capsule, gives one of them. Point at a row.",
      ),
      box("controls", capsule, label),
      box(
        "row product",
        matrix.node,
        sign("×"),
        vector.node,
        sign("="),
        result.node,
        hasPredictions ? arithmetic : null,
      ),
    ],
    show(view) {
      shown = view;
      capsule.follow(view.capsule);
      label.show(state.text("class"));
      const limit = largest([view.matrix, view.vector, view.prediction]);
      matrix.show(view.matrix, "signed", limit);
      vector.show(view.vector, "signed", limit);
      result.show(view.prediction, "signed", limit);
      point(pointedRow);
    },
  };
}
