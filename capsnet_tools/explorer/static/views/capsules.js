// How maps become capsules, with one capsule traced back to its pixels.

import { differenceNote } from "../article.js";
import { capsuleSlider, chosenCapsule } from "../controls.js";
import { box, count, fit, format, html, paragraph } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { imageCanvas } from "../image/canvas.js";
import {
  byPlace,
  capsuleCount,
  capsuleDims,
  layers,
  network,
  pixelsOf,
  placeOf,
} from "../network.js";
import * as state from "../state.js";
import { ALL, lengthOf } from "../tensor.js";

export default function capsules() {
  if (!layers.length) {
    const whyNot =
      "This network's capsules are not cut from the maps of the script's convolutions.";
    return { title: "Capsules", whyNot };
  }
  const [rows, columns, kinds] = network.grid;
  const [total, maps] = [count(capsuleCount), kinds * capsuleDims];
  let [row, column, kind] = [0, 0, 0];
  const choose = (...place) =>
    state.set({ capsule: (place[0] * columns + place[1]) * kinds + place[2] });
  const size = fit(170, 92);
  const image = new Heatmap(ROWS_AND_COLUMNS, { size, caption: "The pixels behind it" });
  const places = new Heatmap(ROWS_AND_COLUMNS, {
    size,
    hasLegend: false,
    onPick: (down, across) => choose(down, across, kind),
  });
  const values = new Heatmap(["kind", "dimension"], {
    size: fit(288, 160),
    cell: 20,
    caption: "At this place",
    hasLegend: false,
    onPick: (down) => choose(row, column, down),
  });
  const [chosen, finding] = [capsuleSlider(), box("note")];
  return {
    title: `${kinds} capsules, or ${total}?`,
    intro: [
      paragraph(
        `Both. There are ${kinds} kinds of capsule, and one of each kind at each of the ` +
          `${rows}×${columns} places: ${rows} × ${columns} × ${kinds} = ${total}. The ${maps} values at ` +
          `a place are simply read as ${kinds} vectors of ${capsuleDims}. Pick a place, or a kind.`,
      ),
    ],
    controls: [chosen],
    figures: [box("row", image.node, places.node, values.node), finding],
    notes: [differenceNote("caps1_raw")],
    async show(pass) {
      const capsule = await chosenCapsule(pass);
      const [raw, output] = await pass.get("caps1_raw", "caps1_output");
      [row, column, kind] = placeOf(capsule);
      chosen.show(capsule);
      image.showCanvas(imageCanvas(pass.image)).mark(pixelsOf(capsule));
      const lengths = output.pick(0, ALL, ALL).map(lengthOf);
      const ofKind = byPlace(lengths, (ofKinds) => ofKinds[kind]);
      places.show(ofKind, "size", 1).mark([row, column]);
      places.describe(`The lengths of kind ${kind}`);
      const atPlace = raw.pick(0, [capsule - kind, kinds], ALL);
      const isSigned = atPlace.flat().some((value) => value < 0);
      values.show(atPlace, isSigned ? "signed" : "size").mark([kind, 0, 1, capsuleDims]);
      const numbers = atPlace[kind].map((value) => format(value, 2)).join(", ");
      const numbering = `(${row} × ${columns} + ${column}) × ${kinds} + ${kind}`;
      finding.replaceChildren(
        html("h3", {}, `Capsule ${capsule} = ${numbering}`),
        paragraph(
          `It is kind ${kind} at row ${row}, column ${column}: maps ${capsuleDims * kind} to ` +
            `${capsuleDims * (kind + 1) - 1} there, which are ${numbers}.`,
        ),
        paragraph("Capsules of one kind share their kernels, but each has its own matrices in W."),
      );
    },
  };
}
