// One named tensor: its code, its axes, any slice of its values, and the arithmetic of each.

import { arithmeticPanel } from "../arithmetic/panel.js";
import { differenceNote } from "../article.js";
import { chosenCapsule, chosenClass, tensorLink } from "../controls.js";
import { DESCRIPTIONS } from "../descriptions.js";
import { box, choice, fit, html, paragraph, slider } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, classCount, network, tensorNamed } from "../network.js";
import * as state from "../state.js";
import { ALL, placeOfMost, range, sum } from "../tensor.js";

const WINDOW = 32; // of a long axis, when two axes are shown
const PIXELS = ["X", "X_flat", "decoder_output"];

function axisName({ axes, shape }, axis) {
  if (axes[axis]) return axes[axis];
  if (shape[axis] === 1) return "spare axis";
  if (!axes.some(Boolean)) return `axis ${axis}`; // nobody has said what a part's axes count
  const isMatrix = shape.at(-1) > 1 && shape.at(-2) > 1 && !axes.at(-2);
  if (isMatrix) return axis === shape.length - 1 ? "input dimension" : "output dimension";
  return "dimension";
}

/** The name in the address of an axis that all the views share a place on. */
function sharedKey({ axes, shape }, axis) {
  if (axes[axis] === "primary capsule" && shape[axis] === capsuleCount) return "capsule";
  return axes[axis] === "class" && shape[axis] === classCount ? "class" : null;
}

function kindOf({ family }, values) {
  if (PIXELS.includes(family)) return "pixel";
  if (family === "routing_weights") return "coupling";
  return values.flat().some((value) => value < 0) ? "signed" : "size";
}

const sourceNodes = ({ line, text }) => [
  html(
    "p",
    { class: "soft" },
    `capsnet.py, line ${line}. The shapes in its comments are the article's.`,
  ),
  html("pre", { tabindex: 0 }, text),
];

function picker(tensor) {
  const place = network.tensors.indexOf(tensor);
  const [before, after] = [network.tensors[place - 1], network.tensors[place + 1]];
  const names = choice(
    "Tensor",
    network.tensors.map((each) => [each.name, each.name]),
    (chosen) => state.go({ tensor: chosen, shown: null, at: null }),
  );
  names.show(tensor.name);
  return [
    names,
    before && tensorLink(before.name, "← before"),
    after && tensorLink(after.name, "next →"),
  ];
}

export default function tensorView() {
  const name = state.text("tensor") ?? "X";
  const tensor = tensorNamed(name);
  if (!tensor) return { title: "No such tensor", whyNot: `This network has no tensor ${name}.` };
  const { shape, axes, source } = tensor;
  const long = range(shape.length).filter((axis) => shape[axis] > 1);
  const usual = axes.includes("row") ? [1, 2] : long.slice(-2);
  const at = () => state.numbers("at", shape.length) ?? shape.map(() => null);
  const shown = () => {
    const chosen = state.numbers("shown", 2);
    return chosen?.every((axis) => long.includes(axis)) && chosen[0] !== chosen[1] ? chosen : usual;
  };
  const spanOf = (axis) =>
    shown().length === 1 || ["row", "column"].includes(axes[axis])
      ? shape[axis]
      : Math.min(shape[axis], WINDOW);
  // One long axis is wrapped into rows: pixels at the image's own width.
  const pixelsInRow = network.drawnShape[1] * network.drawnShape[2];
  const wrap = axes.at(-1) === "pixel" ? pixelsInRow : shape[long[0]] > 256 ? 32 : 16;

  /** For each axis, the place that is held, or around which a window is shown. */
  async function placesIn(values, pass) {
    const shared = { capsule: chosenCapsule, class: chosenClass };
    const totalOf = (map) => sum(values.pick(0, ALL, ALL, map).flat());
    const placeOn = async (given, axis) => {
      if (sharedKey(tensor, axis)) return shared[sharedKey(tensor, axis)](pass);
      if (given !== null) return Math.min(values.shape[axis] - 1, Math.max(0, Math.round(given)));
      return axes[axis] === "map" ? placeOfMost(range(shape[axis]).map(totalOf)) : 0;
    };
    return Promise.all(at().map(placeOn));
  }

  const arithmetic = arithmeticPanel();
  let [current, pointed] = [null, null];
  function point(row, column) {
    const index = [...current.starts];
    const [down, across] = shown();
    if (across !== undefined)
      [index[down], index[across]] = [index[down] + row, index[across] + column];
    else if (down !== undefined) index[down] = row * wrap + column;
    if (index.some((place, axis) => place >= (shape[axis] ?? Infinity))) return;
    pointed = [row, column];
    heatmap.mark(pointed);
    return arithmetic.explain(name, index, current.pass);
  }
  const size = usual.length === 2 || axes.at(-1) === "pixel" ? fit(280, 150) : fit(360, 300);
  const heatmap = new Heatmap([], { size, cell: long.length ? 46 : 70, onPoint: point });

  const sliders = long.map((axis) =>
    slider(axisName(tensor, axis), { max: shape[axis] - 1 }, (value) => {
      const key = sharedKey(tensor, axis);
      state.set(key ? { [key]: value } : { at: at().with(axis, value).join() });
    }),
  );
  const directions = ["Down", "Across"].map((label, side) =>
    choice(
      label,
      long.map((axis) => [axis, axisName(tensor, axis)]),
      (value) => {
        const isShown = shown().includes(Number(value));
        pointed = null;
        state.set({ shown: (isShown ? shown().toReversed() : shown().with(side, value)).join() });
      },
    ),
  );

  function slice(values, starts) {
    const [down, across] = shown();
    const span = (axis) =>
      `${axisName(tensor, axis)} ${starts[axis]} to ${starts[axis] + spanOf(axis) - 1}`;
    const choices = starts.map((start, axis) =>
      shown().includes(axis) ? [start, spanOf(axis)] : start,
    );
    const picked = values.pick(...choices);
    if (down === undefined) return [[[picked]], ["", "one value"]];
    if (across === undefined) {
      const rows = range(Math.ceil(picked.length / wrap));
      const wrapped = rows.map((row) => picked.slice(row * wrap, (row + 1) * wrap));
      return [wrapped, [rows.length > 1 ? `rows of ${wrap}` : "", span(down)]];
    }
    const matrix = down < across ? picked : picked[0].map((_, k) => picked.map((line) => line[k]));
    return [matrix, [span(down), span(across)]];
  }

  const isTouring = state.text("card") !== null;
  const sizes = shape.map((size, axis) =>
    html("span", {}, html("b", {}, String(size ?? "B")), axisName(tensor, axis)),
  );
  return {
    title: name,
    intro: [paragraph(DESCRIPTIONS[tensor.family] ?? "This was added to the article's graph.")],
    controls: [
      isTouring ? null : box("controls", picker(tensor), long.length > 1 ? directions : []),
      box("axes", isTouring ? html("code", {}, name) : null, sizes),
      sliders,
    ],
    figures: [heatmap.node, arithmetic],
    notes: [differenceNote(name)],
    more: source ? sourceNodes(source) : [],
    async show(pass) {
      const [values] = await pass.get(name);
      const places = await placesIn(values, pass);
      const starts = places.map((place, axis) =>
        shown().includes(axis) ? Math.min(place, shape[axis] - spanOf(axis)) : place,
      );
      const [matrix, names] = slice(values, starts);
      const kind = kindOf(tensor, matrix);
      const limit = { pixel: 1, coupling: Math.max(2 / classCount, ...matrix.flat()) }[kind];
      Object.assign(heatmap, { axes: names }).show(matrix, kind, limit);
      directions.forEach((control, side) => control.show(shown()[side]));
      long.forEach((axis, number) => {
        sliders[number].hidden = shown().includes(axis) && spanOf(axis) === shape[axis];
        sliders[number].show(places[axis]);
      });
      current = { starts, pass };
      const strongest = placeOfMost(matrix.flat().map(Math.abs));
      const columns = matrix[0].length;
      await point(...(pointed ?? [Math.floor(strongest / columns), strongest % columns]));
    },
  };
}
