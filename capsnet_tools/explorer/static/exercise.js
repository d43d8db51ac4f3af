// The tour's end: all the shapes in a row, and two exercises in which the student fills them in.

import { CARDS } from "./cards.js";
import { box, code, html, paragraph } from "./dom.js";
import { tensorNamed } from "./network.js";
import { ARTICLES_SIZES, graphOf } from "./shapes.js";
import * as state from "./state.js";

const NAMES = `X conv1 conv2 caps1_output W caps2_predicted routing_weights caps2_output y_proba L
  decoder_input decoder_output loss`.split(/\s+/);
const OTHER_SIZES = { height: 32, width: 32, channels: 3, filters1: 64, kernel1: 5, kernel2: 6 };
Object.assign(OTHER_SIZES, { maps: 16, dims1: 4, classes: 5, dims2: 12 });

/** The number of the first card that gives a tensor, or 0. Squash keeps the shape that it gets. */
function cardOf(name) {
  const taught = { caps1_output: "caps1_raw", caps2_output: "weighted_sum" }[name] ?? name;
  const numberOf = (wanted) => 1 + CARDS.findIndex(({ shapes }) => shapes.flat().includes(wanted));
  return numberOf(taught) || numberOf(name);
}

/** B and the axes of length 1 are given. The answers are kept in the address, under `key`. */
function row(name, shape, key, linkTo) {
  const wanted = shape.length ? shape.filter((size) => size > 1) : [1];
  const kept = state.numbers(key, wanted.length) ?? [];
  const verdict = html("td", { "aria-live": "polite" });
  const blanks = wanted.map((_, k) =>
    html("input", {
      inputmode: "numeric",
      "aria-label": `${name}, blank ${k + 1}`,
      value: kept[k],
    }),
  );
  const given = () => blanks.map(({ value }) => value.replace(/\D/g, ""));
  const isRight = () => given().join() === wanted.join();
  const judge = () =>
    verdict.replaceChildren(isRight() ? "✓" : given().includes("") ? "" : linkTo(cardOf(name)));
  for (const blank of blanks) {
    blank.addEventListener("change", judge);
    blank.addEventListener("input", () => {
      state.set({ [key]: given().join() });
      verdict.replaceChildren(isRight() ? "✓" : "");
    });
  }
  judge();
  const unused = [...blanks];
  const parts = shape.flatMap((size) => ["×", size > 1 ? unused.shift() : String(size ?? "B")]);
  const cell = html("td", {}, shape.length ? parts.slice(1) : [blanks, " number"]);
  return html("tr", {}, html("th", {}, code(name)), cell, verdict);
}

function exercise(title, key, sizes) {
  const { shapes } = graphOf(sizes);
  const layer = (n, kernels) =>
    `conv${n} has ${kernels} kernels of ${sizes[`kernel${n}`]}×${sizes[`kernel${n}`]}, and a stride of ${sizes[`stride${n}`]}. `;
  const text =
    `The images are ${sizes.height}×${sizes.width}, in ${sizes.channels > 1 ? "3 colours" : "grey"}. ` +
    layer(1, sizes.filters1) +
    layer(2, sizes.maps * sizes.dims1) +
    `A primary capsule has ${sizes.dims1} numbers, and each of the ${sizes.classes} classes a capsule of ${sizes.dims2}.`;
  const rows = (linkTo) => NAMES.map((name) => row(name, shapes[name], `${key}.${name}`, linkTo));
  const body = (linkTo) => box("exercise", paragraph(text), html("table", {}, rows(linkTo)));
  return { title, shapes: [], body, show: { view: "sizes" } };
}

export const LAST_CARDS = [
  {
    title: "The whole network",
    shapes: [NAMES.filter(tensorNamed)],
    text: "These are the main shapes again, in their order.",
    task: "Say what each axis counts. On the next card, you fill the shapes in yourself.",
    show: { view: "overview" },
  },
  exercise("Fill in the shapes of the article's network", "first", ARTICLES_SIZES),
  exercise("Now with other sizes", "other", { ...ARTICLES_SIZES, ...OTHER_SIZES }),
];
