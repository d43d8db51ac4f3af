// Why each layer is smaller than the one before, and what one of its places sees.

import { differenceNote } from "../article.js";
import { tensorLink } from "../controls.js";
import { box, fit, html, paragraph } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { imageCanvas } from "../image/canvas.js";
import { layers as allLayers, shapeOf, windowBefore, within } from "../network.js";
import * as state from "../state.js";
import { range, sum } from "../tensor.js";

/** How many rows a layer gives, in words, with a square for each place that its kernel fits. */
function sizeSteps({ name, input, window: [side], strides: [stride], padding, isPooled }) {
  const [rows, zeros] = [shapeOf(input)[1], sum(padding[0])];
  const fitting = rows + zeros - side + 1;
  const kept = Math.ceil(fitting / stride);
  const words = [
    `: a kernel ${side} high fits at ${rows}${zeros ? ` + ${zeros} of padding` : ""} − ${side} + 1 = ${fitting} places.`,
    stride > 1 ? ` A stride of ${stride} takes one in every ${stride}, which leaves ${kept}.` : "",
    isPooled ? ` Pooling keeps the larger of each two, which leaves ${shapeOf(name)[1]}.` : "",
  ];
  const squares = range(fitting).map((place) =>
    html("i", { class: place % stride ? "" : "taken" }),
  );
  return html("div", {}, paragraph(tensorLink(name), ...words), box("places", squares));
}

export default function convolutions() {
  // The tour holds back a layer that it has yet to ask about.
  const layers = allLayers.slice(0, state.whole("depth", 1, allLayers.length, Infinity));
  if (!layers.length) {
    const whyNot =
      "This network's capsules do not come from a plain chain of the script's convolutions.";
    return { title: "Convolutions", whyNot };
  }
  const names = ["X", ...layers.map((layer) => layer.name)];
  const sizes = names.map((name) => shapeOf(name).slice(1, 3));

  function point(depth, row, column) {
    let area = [row, column, 1, 1];
    for (const later of maps.slice(depth + 1)) later.mark();
    for (let each = depth; each >= 0; each--) {
      maps[each].mark(area);
      if (each) area = within(names[each - 1], windowBefore(layers[each - 1], area));
    }
    finding.textContent =
      `Row ${row}, column ${column} of ${names[depth]} is computed from ${area[2]}×${area[3]} ` +
      "pixels. Pick a place in a layer to move the window.";
  }
  const maps = names.map(
    (name, depth) =>
      new Heatmap(ROWS_AND_COLUMNS, {
        size: names.length > 3 ? fit(84, 60) : fit(200, 92),
        caption: `${name}: ${sizes[depth].join("×")}${depth ? ", mean of maps" : ""}`,
        hasLegend: false,
        onPoint: depth ? (row, column) => point(depth, row, column) : null,
        onPick: depth ? (row, column) => state.set({ at: [depth, row, column].join() }) : null,
      }),
  );
  const finding = paragraph();
  return {
    title: `Where ${sizes.at(-1).join("×")} comes from: ${sizes.map(([rows]) => rows).join(" → ")}`,
    intro: [
      paragraph(
        "A kernel gives one value at each place where it fits wholly inside its input. Each layer " +
          "is shown as the mean size of its maps' values, in which darker is larger.",
      ),
    ],
    figures: [
      box("row", ...maps.map((map) => map.node)),
      box("note", finding, layers.map(sizeSteps)),
    ],
    notes: [differenceNote(...names)],
    async show(pass) {
      maps[0].showCanvas(imageCanvas(pass.image));
      const found = await pass.get(...names.slice(1));
      found.forEach((values, depth) => maps[depth + 1].show(values.meanOfMaps(), "size"));
      const [depth, ...place] = state.numbers("at", 3) ?? [];
      const isInside =
        depth && sizes[depth]?.every((size, axis) => range(size).includes(place[axis]));
      if (isInside) point(depth, ...place);
      else point(layers.length, ...sizes.at(-1).map((size) => size >> 1));
    },
  };
}
