// The same routing on six capsules, two classes and two dimensions, with predictions to drag.

import { differenceNote } from "../article.js";
import { ACCENT, css, legend, scale } from "../colours.js";
import { roundPlayer } from "../controls.js";
import { box, button, fit, html, paragraph, svg } from "../dom.js";
import { network } from "../network.js";
import { StageRun } from "../pass.js";
import * as state from "../state.js";
import { ALL, lengthOf } from "../tensor.js";
import { whyNoRounds } from "./routing.js";

// By capsule and class, x and y. They agree on the first class, and not on the second.
const USUAL = [
  0.6, 0.6, 0.8, -0.3, 0.8, 0.4, -0.6, 0.6, 0.4, 0.8, 0.1, -0.8, 0.85, 0.7, -0.8, -0.3, 0.5, 0.3,
  0.3, 0.8, -0.7, -0.4, 0.6, 0.4,
];
const [SIDE, UNIT, CAPSULES] = [300, 128, 6];
const USUAL_ROUND = 3; // in the first, no prediction can change a coupling
const ARROWS = {
  ArrowUp: [0, 0.05],
  ArrowDown: [0, -0.05],
  ArrowLeft: [-0.05, 0],
  ArrowRight: [0.05, 0],
};
const colourOf = scale("coupling", 1);

const within = (value) => Math.max(-1.05, Math.min(1.05, value));
const predictions = () => state.numbers("toy", USUAL.length)?.map(within) ?? USUAL;

function move(first, x, y) {
  const point = [x, y].map((value) => within(value).toFixed(2));
  state.set({
    toy: predictions()
      .toSpliced(first, 2, ...point)
      .join(),
  });
}

function draggable(plane, capsule, label) {
  const first = 4 * capsule + 2 * label;
  const line = svg("line", { stroke: "#9560b0" });
  const dot = svg("circle", { r: fit(13, 19), stroke: "#4b0a6e" });
  const text = svg("text", { "text-anchor": "middle", y: 4 }, String(capsule + 1));
  const name = `Capsule ${capsule + 1}'s prediction; move it with the arrow keys`;
  const handle = svg("g", { class: "handle", tabindex: 0, "aria-label": name }, dot, text);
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
    const ends = { x2: x, y2: y, "stroke-width": 0.3 + 3 * coupling };
    for (const [key, value] of Object.entries(ends)) line.setAttribute(key, value);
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
    { class: "plane", width: fit(SIDE, 170), viewBox: `${-SIDE / 2} ${-SIDE / 2} ${SIDE} ${SIDE}` },
    svg("circle", { r: UNIT, fill: "none", stroke: "#dce1e8" }),
  );
  const handles = Array.from({ length: CAPSULES }, (_, capsule) =>
    draggable(plane, capsule, label),
  );
  plane.append(arrow);
  const [heading, couplings] = [html("h3"), html("figcaption")];
  return {
    node: html("figure", {}, heading, plane, couplings),
    show(couplingsOf, capsules) {
      const [x, y] = capsules[label];
      const length = UNIT * lengthOf([x, y]);
      const head = Math.min(10, length);
      arrow.setAttribute("d", `M0 0H${length}m${-head} ${-head}l${head} ${head}l${-head} ${head}`);
      arrow.setAttribute("transform", `rotate(${(-180 / Math.PI) * Math.atan2(y, x)})`);
      handles.forEach((show, capsule) => show(couplingsOf[capsule][label]));
      heading.textContent = `Class ${"AB"[label]}: length ${(length / UNIT).toFixed(2)}`;
      couplings.textContent = `Couplings: ${couplingsOf.map((each) => each[label].toFixed(2)).join(", ")}`;
    },
  };
}

export default function toy() {
  const title = "Routing in two dimensions";
  if (!network.stages.toy) return { title, whyNot: whyNoRounds };
  const player = roundPlayer("toyRound", network.stages.toy.outputs.couplings[0], USUAL_ROUND);
  const [panels, key] = [[panel(0), panel(1)], legend()];
  key.show(colourOf);
  return {
    title,
    intro: [
      paragraph(
        "Six capsules each make one prediction for class A and one for class B. The blue arrow is " +
          "the class capsule: their weighted sum, squashed. Play the rounds, and watch capsule 6 " +
          "leave A, where it stands alone. Then drag the predictions until B wins.",
      ),
    ],
    controls: [player.nodes, button("Reset", () => state.set({ toy: null, toyRound: null }))],
    figures: [box("row planes", ...panels.map((each) => each.node))],
    notes: [network.isRoutingEdited ? differenceNote("agreement") : null],
    more: [html("span", { class: "soft" }, "A prediction's colour is its coupling."), key],
    async show() {
      const run = new StageRun("toy", { predictions: predictions() });
      const found = await run.get("couplings", "capsules");
      player.show();
      const [couplings, capsules] = found.map((each) => each.pick(player.current() - 1, ALL, ALL));
      panels.forEach((each) => each.show(couplings, capsules));
    },
  };
}
