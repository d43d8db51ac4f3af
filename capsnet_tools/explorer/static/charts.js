// Bars, and axes to draw lines and points on.

import { box, format, html, svg } from "./dom.js";
import { placesByFalling, range } from "./tensor.js";

const MARGIN = { left: 50, right: 16, top: 10, bottom: 36 };

export const lengthText = (length) => (length < 0.0095 ? format(length, 2) : length.toFixed(3));

/** The classes in their own order. Of more than ten, only the ten with the largest values. */
export const shownClasses = (values) =>
  values.length <= 10 ? range(values.length) : placesByFalling(values).slice(0, 10);

export function bars(names, values, answers) {
  const rows = shownClasses(values).map((label) => {
    const fill = box(answers.includes(label) ? "fill top" : "fill");
    fill.style.width = `${100 * Math.min(1, values[label])}%`;
    return [
      html("span", { title: names[label], dir: "auto" }, names[label]),
      box("track", fill),
      html("span", { "data-class": label }, lengthText(values[label])),
    ];
  });
  return box("bars", rows);
}

/** `across` and `up` each have a title, a range and ticks. */
export function chart(width, height, across, up) {
  const between = (value, [low, high], from, to) =>
    from + ((value - low) / (high - low)) * (to - from);
  const x = (value) => between(value, across.range, MARGIN.left, width - MARGIN.right);
  const y = (value) => between(value, up.range, height - MARGIN.bottom, MARGIN.top);
  const label = (text, left, top, more = {}) =>
    svg("text", { x: left, y: top, "text-anchor": "middle", ...more }, text);
  const [middleX, middleY] = [
    (x(across.range[0]) + x(across.range[1])) / 2,
    (y(up.range[0]) + y(up.range[1])) / 2,
  ];
  const node = svg(
    "svg",
    {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": `${up.title} by ${across.title}`,
    },
    across.ticks.map((tick) => label(format(tick, 2), x(tick), height - MARGIN.bottom + 16)),
    up.ticks.map((tick) =>
      label(format(tick, 2), MARGIN.left - 6, y(tick) + 4, { "text-anchor": "end" }),
    ),
    label(across.title, middleX, height - 4),
    label(up.title, 0, 0, { transform: `translate(11 ${middleY}) rotate(-90)` }),
  );
  const line = (points, stroke, more = {}) => {
    const path = points.map(([left, top]) => `${x(left)},${y(top)}`).join(" ");
    node.append(
      svg("polyline", { points: path, fill: "none", stroke, "stroke-width": 2, ...more }),
    );
  };
  const thin = { "stroke-width": 1 };
  const level = (value) => across.range.map((end) => [end, value]);
  const upright = (value) => up.range.map((end) => [value, end]);
  for (const tick of up.ticks) line(level(tick), "#e8ecf1", thin);
  return {
    node,
    line,
    upright: (value, stroke) =>
      line(upright(value), stroke, { ...thin, "stroke-dasharray": "4 3" }),
    dot: ([left, top], r, fill, more = {}) =>
      node.append(svg("circle", { cx: x(left), cy: y(top), r, fill, ...more })),
    // One path for them all, since a thousand circles take longer to draw than the network to run.
    dots: (points, r, stroke, more = {}) => {
      const d = points
        .map(([left, top]) => `M${x(left).toFixed(1)} ${y(top).toFixed(1)}h0`)
        .join("");
      node.append(
        svg("path", { d, stroke, "stroke-width": 2 * r, "stroke-linecap": "round", ...more }),
      );
    },
  };
}

export const captioned = (node, ...caption) =>
  html("figure", {}, node, html("figcaption", {}, ...caption));

/** A name, after a dash of its line's colour. */
export function keyed(name, colour) {
  const dash = html("b", {}, "▬ ");
  dash.style.color = colour;
  return html("span", { class: "keyed" }, dash, html("bdi", {}, name));
}
