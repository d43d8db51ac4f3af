// The same routing on six capsules, two classes and two dimensions, with predictions to drag.

import { ACCENT, css, legend, scale } from "../colours.js";
import { box, button, html, paragraph, svg } from "../dom.js";
import { roundPlayer } from "../shared.js";
import * as state from "../state.js";

// By capsule and class, x and y. They agree on the first class, and not on the second.
const USUAL = [
  0.6, 0.6, 0.8, -0.3, 0.8, 0.4, -0.6, 0.6, 0.4, 0.8, 0.1, -0.8, 0.85, 0.7, -0.8, -0.3, 0.5, 0.3,
  0.3, 0.8, -0.7, -0.4, 0.6, 0.4,
];
const [SIDE, UNIT, CAPSULES, ROUNDS] = [380, 165, 6, 10];
const ARROWS = {
  ArrowUp: [0, 0.05],
  ArrowDown: [0, -0.05],
  ArrowLeft: [-0.05, 0],
  ArrowRight: [0.05, 0],
};
const colourOf = scale("coupling", 1);

const predictions = () => state.numbers("toy", USUAL.length)?.map(Number) ?? USUAL;

function move(first, x, y) {
  const within = (value) => Math.max(-1.05, Math.min(1.05, value)).toFixed(2);
  state.set({ toy: predictions().toSpliced(first, 2, within(x), within(y)).join() });
}

function draggable(plane, capsule, label) {
  const first = 4 * capsule + 2 * label;
  const line = svg("line", { stroke: "#9560b0" });
  const dot = svg("circle", { r: 13, stroke: "#4b0a6e" });
  const text = svg("text", { "text-anchor": "middle", y: 4 }, String(capsule + 1));
  const handle = svg(
    "g",
    {
      class: "handle",
      tabindex: 0,
      "aria-label": `Capsule ${capsule + 1}'s prediction; move it with the arrow keys`,
    },
    dot,
    text,
  );
  handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
  handle.addEventListener("pointermove", (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      plane.getScreenCTM().inverse(),
    );
    move(first, point.x / UNIT, -point.y / UNIT);
  });
  handle.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    move(first, ...ARROWS[event.key].map((change, axis) => predictions()[first + axis] + change));
  });
  plane.prepend(line);
  plane.append(handle);
  return (coupling) => {
    const [x, y] = [UNIT * predictions()[first], -UNIT * predictions()[first + 1]];
    handle.setAttribute("transform", `translate(${x} ${y})`);
    for (const [name, value] of Object.entries({
      x2: x,
      y2: y,
      "stroke-width": 0.3 + 3 * coupling,
    }))
      line.setAttribute(name, value);
    dot.setAttribute("fill", css(colourOf(coupling)));
    text.style.fill = coupling > 0.6 ? "white" : "#1c2430";
  };
}

function panel(label) {
  const arrow = svg("path", {
    class: "arrow",
    stroke: ACCENT,
    fill: "none",
    "stroke-width": 4,
    "stroke-linecap": "round",
    "stroke-linejoin": "round",
  });
  const plane = svg(
    "svg",
    { width: SIDE, height: SIDE, viewBox: `${-SIDE / 2} ${-SIDE / 2} ${SIDE} ${SIDE}` },
    svg("circle", { r: UNIT, fill: "none", stroke: "#dce1e8" }),
  );
  const handles = Array.from({ length: CAPSULES }, (_, capsule) =>
    draggable(plane, capsule, label),
  );
  plane.append(arrow);
  const [heading, couplings] = [html("h3"), html("figcaption")];
  return {
    node: html("figure", {}, heading, plane, couplings),
    show(view) {
      const [x, y] = view.capsules[label];
      const length = UNIT * view.lengths[label];
      const head = Math.min(10, length);
      arrow.setAttribute("d", `M0 0H${length}m${-head} ${-head}l${head} ${head}l${-head} ${head}`);
      arrow.setAttribute("transform", `rotate(${(-180 / Math.PI) * Math.atan2(y, x)})`);
      handles.forEach((show, capsule) => show(view.couplings[capsule][label]));
      heading.textContent = `Class ${"AB"[label]}: length ${view.lengths[label].toFixed(2)}`;
      couplings.textContent = `Couplings: ${view.couplings.map((each) => each[label].toFixed(2)).join(", ")}`;
    },
  };
}

export default function toy() {
  const round = () => Math.min(ROUNDS, Math.max(1, Math.round(state.number("round", 1))));
  const player = roundPlayer(ROUNDS, round);
  const panels = [panel(0), panel(1)];
  const key = legend();
  key.show(colourOf);
  return {
    nodes: [
      html("h2", {}, "Routing in two dimensions"),
      paragraph(
        "Six capsules each make one prediction for class A and one for class B. The blue arrow is the class capsule: their weighted sum, squashed into the circle. " +
          "Play the rounds, and watch capsule 6 leave A, where it stands alone. Then drag the predictions until B wins.",
      ),
      box(
        "controls",
        player.nodes,
        button("Reset", () => state.set({ toy: null, round: null })),
      ),
      box(
        "row",
        panels.map((each) => each.node),
      ),
      key,
    ],
    asked: () => ({ predictions: predictions(), round: round() }),
    show(view) {
      player.show();
      panels.forEach((each) => each.show(view));
    },
  };
}
