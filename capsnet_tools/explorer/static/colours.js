// One colour scale for each kind of value, and its legend.

import { format, html } from "./dom.js";

const STOPS = {
  pixel: [
    [0, 0, 0],
    [255, 255, 255],
  ],
  size: [
    [247, 250, 253],
    [120, 170, 215],
    [10, 50, 110],
  ],
  signed: [
    [25, 110, 120],
    [130, 195, 195],
    [248, 248, 246],
    [240, 165, 120],
    [170, 45, 30],
  ],
  coupling: [
    [250, 247, 252],
    [185, 140, 205],
    [75, 10, 110],
  ],
};
export const MARK = "#e07b00";
export const ACCENT = "#1f5fa8";

/** A function from a value to [red, green, blue]. A signed scale has zero in its middle. */
export function scale(kind, limit) {
  const stops = STOPS[kind];
  const high = limit || 1;
  const low = kind === "signed" ? -high : 0;
  const colourOf = (value) => {
    const place = Math.min(1, Math.max(0, (value - low) / (high - low) || 0)) * (stops.length - 1);
    const before = Math.min(Math.floor(place), stops.length - 2);
    return stops[before].map((from, k) =>
      Math.round(from + (place - before) * (stops[before + 1][k] - from)),
    );
  };
  return Object.assign(colourOf, { low, high });
}

export const css = (colour) => `rgb(${colour.join(",")})`;

export const largest = (values) =>
  values.flat(Infinity).reduce((most, value) => Math.max(most, Math.abs(value)), 0);

export function legend() {
  const [low, high] = [html("span"), html("span")];
  const strip = html("canvas", { width: 64, height: 1 });
  const node = html("div", { class: "legend" }, low, strip, high);
  node.show = (colourOf) => {
    const context = strip.getContext("2d");
    for (let x = 0; x < 64; x++) {
      context.fillStyle = css(colourOf(colourOf.low + ((colourOf.high - colourOf.low) * x) / 63));
      context.fillRect(x, 0, 1, 1);
    }
    low.textContent = format(colourOf.low, 2);
    high.textContent = format(colourOf.high, 2);
  };
  return node;
}
