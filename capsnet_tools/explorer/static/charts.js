// Bars, and axes to draw lines and points on.

import { box, format, html, svg } from "./dom.js";

const MARGIN = { left: 46, right: 40, top: 10, bottom: 38 };

/** The classes in their own order. Of very many, only the ten with the largest values. */
export function shownClasses(values) {
  const all = values.map((_, label) => label);
  return all.length <= 12 ? all : all.sort((a, b) => values[b] - values[a]).slice(0, 10);
}

export function bars(names, values, top) {
  const rows = shownClasses(values).map((label) => {
    const fill = box(label === top ? "fill top" : "fill");
    fill.style.width = `${100 * Math.min(1, values[label])}%`;
    return [
      html("span", { title: names[label], dir: "auto" }, names[label]),
      box("track", fill),
      html("span", { "data-class": label }, values[label].toFixed(3)),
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
  for (const tick of up.ticks)
    line(
      across.range.map((end) => [end, tick]),
      "#e8ecf1",
      thin,
    );
  return {
    node,
    line,
    upright: (value, stroke) =>
      line(
        up.range.map((end) => [value, end]),
        stroke,
        { ...thin, "stroke-dasharray": "4 3" },
      ),
    dot: ([left, top], r, fill, more = {}) =>
      node.append(svg("circle", { cx: x(left), cy: y(top), r, fill, ...more })),
    text: ([left, top], text, anchor = "start") =>
      node.append(label(text, x(left) + 6, y(top) + 4, { "text-anchor": anchor })),
  };
}

export const captioned = (node, caption) =>
  html("figure", {}, node, html("figcaption", {}, caption));
