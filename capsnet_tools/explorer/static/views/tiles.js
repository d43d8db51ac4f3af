// What each tile copies, and why.

import { largest, legend, scale } from "../colours.js";
import { box, count, html, paragraph, table } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, capsuleSlider, shapeOf, shapeText, tensorLink } from "../shared.js";

export default function tiles(network) {
  const classes = network.classes.length;
  const chosen = capsuleSlider(network);
  const pairs = box("row");
  const key = legend();
  const reasons = [
    ["W_tiled", "W", "for each image", "Every image meets the same matrices"],
    [
      "caps1_output_tiled",
      "caps1_output_tile",
      "for each class",
      "Every class's matrix meets the same capsule",
    ],
    [
      "caps2_output_round_1_tiled",
      "caps2_output_round_1",
      "for each primary capsule",
      "Every prediction is compared with the same result",
    ],
  ].filter(([name]) => network.tensors.some((tensor) => tensor.name === name));
  const rows = reasons.map(([name, source, copies, why]) => [
    tensorLink(name),
    html(
      "span",
      { class: "shape" },
      `${shapeText(shapeOf(network, source))} →`,
      html("br"),
      shapeText(shapeOf(network, name)),
    ),
    `A copy ${copies}. ${why}.`,
  ]);
  const small = (values, limit) =>
    new Heatmap({ cell: 9, hasLegend: false }).show(values, "signed", limit).node;
  return {
    nodes: [
      html("h2", {}, "Why tile?"),
      paragraph(
        `Each image needs ${count(capsuleCount(network))} × ${classes} small products: every primary capsule with its matrix for every class. ` +
          "One matmul can do them all, but it only multiplies what stands at the same place in its two inputs. So each input is copied along the axis that it lacks, until the two line up.",
      ),
      box("scrolls", table(["Tensor", "Shape", "Why"], rows)),
      box("controls", chosen),
      paragraph(
        "Here is one capsule at work. The matrices differ from class to class. The short column is the same each time: that is the tile.",
      ),
      pairs,
      key,
      html(
        "p",
        { class: "note" },
        "Tiling learns nothing and changes no number. It only spends memory to keep the code short. With --fast, capsnet gets the same class capsules without any copies.",
      ),
    ],
    show(view) {
      chosen.follow(view.capsule);
      const limit = largest([view.matrices, view.copies, view.predictions]);
      key.show(scale("signed", limit));
      const products = view.matrices.map((matrix, label) =>
        html(
          "div",
          {},
          html("h3", { dir: "auto" }, `Class ${network.classes[label]}`),
          html(
            "div",
            { class: "thumbnail" },
            small(matrix, limit),
            "×",
            small(view.copies[label], limit),
            "=",
            small(view.predictions[label], limit),
          ),
        ),
      );
      pairs.replaceChildren(...products);
    },
  };
}
