// What several views need: links, the shared choices, the arithmetic panel and the layers' geometry.

import { channel } from "./api.js";
import { box, button, choice, html, paragraph, slider } from "./dom.js";
import * as state from "./state.js";

const askArithmetic = channel("arithmetic");

export function link(text, changes) {
  const target = { tensor: null, shown: null, at: null, ...changes };
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    state.go(target);
  };
  return html("a", { href: state.addressWith(target), onclick }, text);
}

export const tensorLink = (name, text = name) => link(text, { view: "tensor", tensor: name });
export const shapeOf = (network, name) => network.tensors.find((each) => each.name === name).shape;
export const shapeText = (shape) => shape.map((size) => size ?? "B").join(" × ") || "one number";
export const capsuleCount = (network) => shapeOf(network, "caps1_output")[1];

export const capsuleSlider = (network) =>
  slider("Primary capsule", { max: capsuleCount(network) - 1 }, (capsule) =>
    state.set({ capsule }),
  );

export const classChoice = (network) =>
  choice("Class", [["", "the answer"], ...network.classes.entries()], (value) =>
    state.set({ class: value }),
  );

/** A slider for the round, with Step and Play. */
export function roundPlayer(most, current) {
  let timer = null;
  const rounds = slider("Round", { min: 1, max: most }, (round) => state.set({ round }));
  const stop = () => {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  };
  const advance = () => {
    if (!rounds.isConnected || current() >= most) stop();
    else state.set({ round: current() + 1 });
  };
  const play = button("Play", () => {
    if (timer) return stop();
    state.set({ round: 1 });
    play.textContent = "Pause";
    timer = setInterval(advance, 700);
  });
  const step = button("Step", () => state.set({ round: (current() % most) + 1 }));
  return { nodes: [play, step, rounds], show: () => rounds.show(current()) };
}

export function arithmeticPanel(input) {
  const node = box("note");
  node.id = "arithmetic";
  node.setAttribute("aria-live", "polite");
  node.explain = (tensor, index) =>
    askArithmetic({ ...input.asked(), tensor, index }, ({ title, steps }) =>
      node.replaceChildren(html("h3", {}, title), ...steps.map((step) => paragraph(step))),
    );
  return node;
}

/** The rectangle of a layer's input that a rectangle of its output is computed from. */
export function windowBefore(layer, [top, left, rows, columns]) {
  for (const [size, strides, padding] of [...layer.steps].reverse()) {
    [top, left] = [top * strides[0] - padding[0], left * strides[1] - padding[1]];
    [rows, columns] = [(rows - 1) * strides[0] + size[0], (columns - 1) * strides[1] + size[1]];
  }
  return [top, left, rows, columns];
}

/** A primary capsule's row, column and kind. */
export function placeOf(network, capsule) {
  const [, columns, kinds] = network.grid;
  const place = Math.floor(capsule / kinds);
  return [Math.floor(place / columns), place % columns, capsule % kinds];
}

/** The pixels that a primary capsule is computed from. */
export function pixelsOf(network, capsule) {
  const [height, width] = network.imageShape;
  if (!network.layers.length) return [0, 0, height, width];
  const place = [...placeOf(network, capsule).slice(0, 2), 1, 1];
  const [top, left, rows, columns] = network.layers.reduceRight(
    (area, layer) => windowBefore(layer, area),
    place,
  );
  const [firstRow, firstColumn] = [Math.max(0, top), Math.max(0, left)];
  return [
    firstRow,
    firstColumn,
    Math.min(height, top + rows) - firstRow,
    Math.min(width, left + columns) - firstColumn,
  ];
}
