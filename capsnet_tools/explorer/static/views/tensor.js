// One named tensor: its code, its axes, any slice of its values, and the arithmetic of each.

import { arithmeticPanel } from "../arithmetic/panel.js";
import { differenceNote } from "../article.js";
import { bars } from "../charts.js";
import { chosenCapsule, chosenClass, tensorLink } from "../controls.js";
import { DESCRIPTIONS } from "../descriptions.js";
import { box, choice, fit, html, paragraph, slider } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, classCount, network, tensorNamed } from "../network.js";
import * as state from "../state.js";
import { ALL, placeOfMost, range, sum } from "../tensor.js";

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
  box("soft", `capsnet.py, line ${line}. The shapes in its comments are the article's.`),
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
  // Of two axes, a long one is shown a page at a time.
  const isWhole = (axis) => shown().length === 1 || ["row", "column"].includes(axes[axis]);
  const pageOf = (axis) => (isWhole(axis) ? shape[axis] : fit(32, 16));
  // One long axis is wrapped into rows: pixels at the image's own width.
  const pixelsInRow = network.drawnShape[1] * network.drawnShape[2];
  const wrap = axes.at(-1) === "pixel" ? pixelsInRow : shape[long[0]] > 256 ? 32 : 16;

  /** The picked value's index. Where nothing is chosen, it is that of the largest value. */
  async function indexIn(values, pass) {
    const shared = { capsule: chosenCapsule, class: chosenClass };
    const totalOf = (map) => sum(values.pick(0, ALL, ALL, map).flat());
    const placeOn = async (given, axis) => {
      if (sharedKey(tensor, axis)) return shared[sharedKey(tensor, axis)](pass);
      if (given !== null) return Math.min(values.shape[axis] - 1, Math.max(0, Math.round(given)));
      if (shown().includes(axis)) return ALL;
      return axes[axis] === "map" ? placeOfMost(range(shape[axis]).map(totalOf)) : 0;
    };
    const index = await Promise.all(at().map(placeOn));
    const free = range(index.length).filter((axis) => index[axis] === ALL);
    let place = placeOfMost([values.pick(...index)].flat(2).map(Math.abs));
    for (const axis of free.toReversed()) {
      [index[axis], place] = [place % shape[axis], Math.floor(place / shape[axis])];
    }
    return index;
  }

  /** `places` are pairs of an axis and a place on it. */
  function choose(places) {
    const [own, changes] = [at(), {}];
    for (const [axis, place] of places) {
      if (sharedKey(tensor, axis)) changes[sharedKey(tensor, axis)] = place;
      else own[axis] = place;
    }
    state.set({ ...changes, at: own.join() });
  }

  const arithmetic = arithmeticPanel();
  let current = null;
  function placesAt(row, column) {
    const offsets = shown().length === 1 ? [row * wrap + column] : [row, column];
    return shown().map((axis, k) => [
      axis,
      Math.min(shape[axis] - 1, current.starts[axis] + offsets[k]),
    ]);
  }
  function point(row, column) {
    const index = Object.assign([...current.starts], Object.fromEntries(placesAt(row, column)));
    heatmap.mark([row, column]);
    return arithmetic.explain(name, index, current.pass);
  }
  const heatmap = new Heatmap([], {
    size: usual.length === 2 || axes.at(-1) === "pixel" ? fit(280, 168) : fit(360, 340),
    cell: long.length ? 46 : 70,
    onPoint: point,
    onPick: (row, column) => choose(placesAt(row, column)),
  });
  const lengths = name === "y_proba" ? box("note") : null;

  const sliders = long.map((axis) =>
    slider(axisName(tensor, axis), { max: shape[axis] - 1 }, (place) => choose([[axis, place]])),
  );
  const directions = ["Down", "Across"].map((label, side) =>
    choice(
      label,
      long.map((axis) => [axis, axisName(tensor, axis)]),
      (value) => {
        const isShown = shown().includes(Number(value));
        state.set({ shown: (isShown ? shown().toReversed() : shown().with(side, value)).join() });
      },
    ),
  );

  function slice(values, starts) {
    const [down, across] = shown();
    const spanOf = (axis) => Math.min(pageOf(axis), shape[axis] - starts[axis]);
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
    figures: [heatmap.node, lengths, arithmetic],
    notes: [differenceNote(name)],
    more: source ? sourceNodes(source) : [],
    async show(pass) {
      const [values] = await pass.get(name);
      const index = await indexIn(values, pass);
      const offsetOn = (axis) => (shown().includes(axis) ? index[axis] % pageOf(axis) : 0);
      const starts = index.map((place, axis) => place - offsetOn(axis));
      const [matrix, names] = slice(values, starts);
      const kind = kindOf(tensor, matrix);
      const limit = { pixel: 1, coupling: Math.max(2 / classCount, ...matrix.flat()) }[kind];
      Object.assign(heatmap, { axes: names }).show(matrix, kind, limit);
      directions.forEach((control, side) => control.show(shown()[side]));
      long.forEach((axis, number) => {
        sliders[number].hidden = shown().includes(axis) && pageOf(axis) >= shape[axis];
        sliders[number].show(index[axis]);
      });
      current = { starts, pass };
      lengths?.replaceChildren(bars(network.classes, pass.lengths, [pass.answers[0]]));
      const [first = 0, second] = shown().map(offsetOn);
      await (second === undefined
        ? point(Math.floor(first / wrap), first % wrap)
        : point(first, second));
    },
  };
}
