// How maps become capsules, with one capsule traced back to its pixels.

import { box, count, format, html, paragraph } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, capsuleSlider, pixelsOf, placeOf, shapeOf } from "../shared.js";
import * as state from "../state.js";

export default function capsules(network) {
  const [rows, columns, kinds] = network.grid;
  const dims = shapeOf(network, "caps1_raw")[2];
  const total = count(capsuleCount(network));
  let [row, column, kind] = [0, 0, 0];
  const choose = (...place) =>
    state.set({ capsule: (place[0] * columns + place[1]) * kinds + place[2] });
  const image = new Heatmap({
    size: 240,
    caption: "The pixels that this capsule is computed from",
  });
  const places = new Heatmap({ size: 240, onPick: (down, across) => choose(down, across, kind) });
  const values = new Heatmap({ size: 420, cell: 20, onPick: (down) => choose(row, column, down) });
  const chosen = capsuleSlider(network);
  const finding = box("note");
  return {
    nodes: [
      html("h2", {}, `${kinds} capsules, or ${total}?`),
      paragraph(
        `Both. There are ${kinds} kinds of capsule, and one of each kind at each of the ${rows}×${columns} places: ${rows} × ${columns} × ${kinds} = ${total}. ` +
          `The ${kinds * dims} values at a place are simply read as ${kinds} vectors of ${dims}, so ${rows}×${columns}×${kinds * dims} becomes ${total}×${dims} by a reshape. ` +
          "Capsules of one kind share their kernels, but each has its own matrices in W.",
      ),
      box("controls", chosen),
      box("row", html("div", {}, box("row", image.node, places.node), finding), values.node),
    ],
    show(view, result) {
      [row, column, kind] = placeOf(network, view.capsule);
      chosen.follow(view.capsule);
      image.showPicture(result.image).mark(pixelsOf(network, view.capsule));
      places.show(view.lengths, "size", 1).mark([row, column]);
      places.describe(`The length of kind ${kind} at each place. Pick a place.`);
      values
        .show(view.place, view.place.flat().some((value) => value < 0) ? "signed" : "size")
        .mark([kind, 0, 1, dims]);
      values.describe(`That place's ${kinds * dims} values. Pick a row.`);
      finding.replaceChildren(
        html(
          "h3",
          {},
          `Capsule ${view.capsule} = (${row} × ${columns} + ${column}) × ${kinds} + ${kind}`,
        ),
        paragraph(
          `It is kind ${kind} at row ${row}, column ${column}: maps ${dims * kind} to ${dims * (kind + 1) - 1} there.`,
        ),
        paragraph(`After squash: [${view.output.map((value) => format(value, 2)).join(", ")}]`),
      );
    },
  };
}
