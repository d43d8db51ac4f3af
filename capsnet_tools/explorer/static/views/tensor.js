// One named tensor: its code, its axes, any slice of its values, and the arithmetic of each.

import { DESCRIPTIONS } from "../descriptions.js";
import { box, choice, html, paragraph, slider } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { arithmeticPanel, tensorLink } from "../shared.js";
import * as state from "../state.js";

const PIXELS = ["X", "X_flat", "decoder_output"];

function axisName({ axes, shape }, axis) {
  if (axes[axis]) return axes[axis];
  if (shape[axis] === 1) return "spare axis";
  const isMatrix = shape.at(-1) > 1 && shape.at(-2) > 1 && !axes.at(-2);
  if (isMatrix) return axis === shape.length - 1 ? "input dimension" : "output dimension";
  return "dimension";
}

function kindOf(tensor, lowest) {
  if (PIXELS.includes(tensor.family)) return "pixel";
  if (tensor.family === "routing_weights") return "coupling";
  return lowest < 0 ? "signed" : "size";
}

const sourceNodes = ({ line, text }) => [
  html(
    "p",
    { class: "soft" },
    `capsnet.py, line ${line}. The shapes in its comments are the article's.`,
  ),
  html("pre", { tabindex: 0 }, text),
];

export default function tensorView(network, input) {
  const place = Math.max(
    0,
    network.tensors.findIndex((each) => each.name === state.text("tensor")),
  );
  const tensor = network.tensors[place];
  const { name, shape, axes, source } = tensor;
  const long = [...shape.keys()].filter((axis) => shape[axis] > 1);
  const usual = axes.includes("row") ? [1, 2] : long.slice(-2);
  const at = () => state.numbers("at", shape.length) ?? shape.map(() => null);
  const shown = () => {
    const chosen = state.numbers("shown", 2);
    return chosen?.every((axis) => long.includes(axis)) && chosen[0] !== chosen[1] ? chosen : usual;
  };
  // One long axis is wrapped into rows: pixels at the image's own width.
  const wrap =
    axes.at(-1) === "pixel"
      ? network.drawnShape[1] * network.drawnShape[2]
      : shape[long[0]] > 256
        ? 32
        : 16;

  const arithmetic = arithmeticPanel(input);
  let starts = null;
  let pointed = null;
  function point(row, column) {
    const index = [...starts];
    const [down, across] = shown();
    if (across !== undefined)
      [index[down], index[across]] = [index[down] + row, index[across] + column];
    else if (down !== undefined) index[down] = row * wrap + column;
    if (index.some((each, axis) => each >= (shape[axis] ?? 1))) return;
    pointed = [row, column];
    values.mark(pointed);
    arithmetic.explain(name, index);
  }
  const values = new Heatmap({ size: 560, cell: long.length ? 46 : 90, onPoint: point });
  if (axes.includes("row") || axes.at(-1) === "pixel") values.size = 420;

  const sliders = long.map((axis) =>
    slider(axisName(tensor, axis), { max: shape[axis] - 1 }, (value) =>
      state.set({ at: at().with(axis, value).join() }),
    ),
  );
  const directions = ["Down", "Across"].map((label, side) =>
    choice(
      label,
      long.map((axis) => [axis, axisName(tensor, axis)]),
      (value) => {
        const pair = shown().includes(Number(value))
          ? shown().toReversed()
          : shown().with(side, value);
        pointed = null;
        state.set({ shown: pair.join() });
      },
    ),
  );
  const picker = choice(
    "Tensor",
    network.tensors.map((each) => [each.name, each.name]),
    (chosen) => state.go({ tensor: chosen, shown: null, at: null }),
  );
  picker.show(name);
  const [before, after] = [network.tensors[place - 1], network.tensors[place + 1]];

  return {
    nodes: [
      box(
        "controls",
        picker,
        before && tensorLink(before.name, `← ${before.name}`),
        after && tensorLink(after.name, `${after.name} →`),
      ),
      html("h2", {}, name),
      paragraph(DESCRIPTIONS[tensor.family] ?? "This was added to the article's graph."),
      box(
        "axes",
        shape.map((size, axis) =>
          html("span", {}, html("b", {}, String(size ?? "B")), axisName(tensor, axis)),
        ),
      ),
      ...(source ? sourceNodes(source) : []),
      box("controls", long.length > 1 ? directions : [], sliders),
      box("row", values.node, arithmetic),
    ],
    asked: () => ({ tensor: name, shown: shown(), at: at() }),
    show(view) {
      starts = view.at;
      const [first] = view.values;
      const wrapped = Array.from({ length: Math.ceil(first.length / wrap) }, (_, row) =>
        first.slice(row * wrap, (row + 1) * wrap),
      );
      const matrix = long.length === 1 && !axes.includes("row") ? wrapped : view.values;
      const kind = kindOf(tensor, view.range[0]);
      values.show(matrix, kind, kind === "pixel" ? 1 : undefined);
      const lengths = shown().length === 2 ? [matrix.length, first.length] : [first.length];
      const spans = shown().map(
        (axis, side) =>
          `${axisName(tensor, axis)} ${starts[axis]} to ${starts[axis] + lengths[side] - 1}`,
      );
      const layout =
        spans.length === 2
          ? `Down: ${spans[0]}. Across: ${spans[1]}.`
          : spans.map((span) => `In reading order: ${span}.`).join();
      values.describe(`${layout} Point at a value, or use the arrow keys.`);
      directions.forEach((control, side) => control.show(shown()[side]));
      long.forEach((axis, number) => {
        sliders[number].hidden = lengths[shown().indexOf(axis)] === shape[axis];
        sliders[number].follow(starts[axis]);
      });
      const sizes = matrix.flat().map(Math.abs);
      const strongest = sizes.indexOf(sizes.reduce((a, b) => Math.max(a, b)));
      point(
        ...(pointed ?? [Math.floor(strongest / matrix[0].length), strongest % matrix[0].length]),
      );
    },
  };
}
