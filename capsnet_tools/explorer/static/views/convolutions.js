// Why each layer is smaller than the one before, and what one of its places sees.

import { box, html, paragraph, table } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { shapeOf, tensorLink, windowBefore } from "../shared.js";

function sizeRule(layer, before, after) {
  const [[[window], [stride], [padding]], pooling] = layer.steps;
  const padded = padding > 0 || before === after * stride;
  const rule = padded
    ? `${before} / ${stride}, with padding`
    : stride === 1
      ? `${before} − ${window} + 1`
      : `⌊(${before} − ${window}) / ${stride}⌋ + 1`;
  return `${pooling ? `(${rule}) / 2, by pooling` : rule} = ${after}`;
}

export default function convolutions(network) {
  const { layers } = network;
  if (!layers.length) {
    const text =
      "This network has no convolutions of its own. A frozen transformer describes the whole image at once.";
    return { nodes: [html("h2", {}, "A pretrained backbone"), paragraph(text)], show() {} };
  }
  const names = ["X", ...layers.map((layer) => layer.name)];
  const sizes = names.map((name) => shapeOf(network, name).slice(1, 3));

  function point(depth, row, column) {
    let area = [row, column, 1, 1];
    for (const later of maps.slice(depth + 1)) later.mark();
    for (let each = depth; each >= 0; each--) {
      maps[each].mark(area);
      if (each) area = windowBefore(layers[each - 1], area);
    }
    const seen = `Row ${row}, column ${column} of ${names[depth]} is computed from ${area[2]}×${area[3]} pixels.`;
    finding.replaceChildren(
      paragraph(seen),
      paragraph("Point at any layer, or use the arrow keys, to move the window."),
    );
  }
  const maps = names.map(
    (name, depth) =>
      new Heatmap({
        size: names.length > 3 ? 190 : 270,
        caption: `${name}: ${sizes[depth].join("×")}${depth ? ", mean of maps" : ""}`,
        onPoint: depth ? (row, column) => point(depth, row, column) : null,
      }),
  );
  const finding = box("note");
  const rules = layers.map((layer, depth) => {
    const [window, [stride]] = layer.steps[0];
    return [
      tensorLink(layer.name),
      window.join("×"),
      String(stride),
      sizeRule(layer, sizes[depth][0], sizes[depth + 1][0]),
    ];
  });
  point(layers.length, ...sizes.at(-1).map((size) => Math.floor(size / 2)));
  return {
    nodes: [
      html(
        "h2",
        {},
        `Where ${sizes.at(-1).join("×")} comes from: ${sizes.map(([rows]) => rows).join(" → ")}`,
      ),
      paragraph(
        "A kernel gives one value at each place where it fits wholly inside its input. The last place is a kernel's width from the edge, so the output is smaller. " +
          "With a stride of 2 the kernel skips every second place, which halves the output again.",
      ),
      box(
        "row",
        maps.map((map) => map.node),
      ),
      box(
        "row",
        box("scrolls", table(["Layer", "Kernel", "Stride", "Places down"], rules)),
        finding,
      ),
    ],
    show(view, result) {
      maps[0].showPicture(result.image);
      view.layers.forEach((values, depth) => maps[depth + 1].show(values, "size"));
    },
  };
}
