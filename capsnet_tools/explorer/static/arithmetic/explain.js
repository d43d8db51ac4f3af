// The arithmetic that made one value of a tensor. It is the article's, done again on the graph's
// own numbers, and it is shown only if it comes to the graph's value.

import { hasArticlesSquash } from "../article.js";
import { network, shapeOf, tensorNamed } from "../network.js";
import { ALL, placeOfMost, range, sum } from "../tensor.js";
import { convolution, dense } from "./layers.js";
import { at, n, result, step, summed, times } from "./rows.js";

const EPSILON = 1e-7;
const [mPlus, mMinus, lambda] = network.margins;
const dimension = (place) => `dimension ${place}`;
const ofClass = (label) => `class ${network.classes[label]}`;
const oneIf = (label, question, isSo) => [step(label, question, Number(isSo))];

function squaredLength(vector) {
  return summed(vector, { factors: vector, labelOf: dimension, total: "‖s‖²" });
}

function squashed(vector, place) {
  const rows = squaredLength(vector);
  const squared = result(rows);
  const [length, newLength] = [Math.sqrt(squared + EPSILON), squared / (1 + squared)];
  return [
    ...rows,
    step("‖s‖", `√(${n(squared)} + 1e−7)`, length),
    step("The new length", `${n(squared)} / (1 + ${n(squared)})`, newLength),
    step(
      `Dimension ${place} of s / ‖s‖`,
      `${n(vector[place])} / ${n(length)}`,
      vector[place] / length,
    ),
    times("Times the new length", vector[place] / length, newLength),
  ];
}

function length([, , label], capsules) {
  const rows = squaredLength(capsules.pick(0, 0, label, ALL));
  return [
    ...rows,
    step("The length", `√(${n(result(rows))} + 1e−7)`, Math.sqrt(result(rows) + EPSILON)),
  ];
}

function hinge(label, formula, gap) {
  const kept = Math.max(0, gap);
  return [step(label, `max(0, ${formula})`, kept), times("Squared", kept, kept)];
}

function couplings([, capsule, label], rawWeights) {
  const raw = rawWeights.pick(0, capsule, ALL);
  const labelOf = (each) => `exp(${n(raw[each])}), for ${ofClass(each)}`;
  const rows = summed(raw.map(Math.exp), { labelOf });
  const own = Math.exp(raw[label]);
  return [
    ...rows,
    step("This class's share", `${n(own)} / ${n(result(rows))}`, own / result(rows)),
  ];
}

function totalLoss(index, margin, reconstruction) {
  const terms = [margin.at(), reconstruction.at()];
  const labelOf = (place) => ["margin_loss × 1", "reconstruction_loss × alpha"][place];
  return summed(terms, { factors: [1, network.alpha], labelOf });
}

// By family: the families that it is made from, and a function from an index and them to the rows.
const RULES = {
  caps1_output: [["caps1_raw"], ([, i, d], raw) => squashed(raw.pick(0, i, ALL), d)],
  caps2_predicted: [
    ["W_tiled", "caps1_output_tiled"],
    ([, i, j, row], W, u) =>
      summed(W.pick(0, i, j, row, ALL), {
        factors: u.pick(0, i, j, ALL),
        labelOf: (column) => `column ${column}`,
        most: 8,
      }),
  ],
  raw_weights: [
    ["raw_weights", "agreement"],
    (index, raw, agreement) =>
      summed([raw.at(...index), agreement.at(...index)], {
        labelOf: (place) => ["the last round's raw weight", "the agreement"][place],
      }),
  ],
  routing_weights: [["raw_weights"], couplings],
  weighted_predictions: [
    ["routing_weights", "caps2_predicted"],
    (index, c, u) => [times("Coupling × prediction", c.at(...index.slice(0, 3)), u.at(...index))],
  ],
  weighted_sum: [
    ["weighted_predictions"],
    ([, , j, d], terms) =>
      summed(terms.pick(0, ALL, j, d), { labelOf: (i) => `from primary capsule ${i}` }),
  ],
  caps2_output: [["weighted_sum"], ([, , j, d], s) => squashed(s.pick(0, 0, j, ALL), d)],
  agreement: [
    ["caps2_predicted", "caps2_output_tiled"],
    ([, i, j], u, v) =>
      summed(u.pick(0, i, j, ALL), {
        factors: v.pick(0, i, j, ALL),
        labelOf: dimension,
        total: "Prediction · capsule",
      }),
  ],
  y_proba: [["caps2_output"], length],
  y_proba_argmax: [
    ["y_proba"],
    (index, { data }) => {
      const longest = placeOfMost(data);
      return [step("The place of the largest length", n(data[longest]), longest)];
    },
  ],
  T: [
    ["y"],
    ([, j], y) => oneIf("1 at the label", `is y, ${y.at(0)}, equal to ${j}?`, y.at(0) === j),
  ],
  caps2_output_norm: [["caps2_output"], length],
  present_error_raw: [
    ["caps2_output_norm"],
    (index, norm) =>
      hinge("Too short by", `${mPlus} − ${n(norm.at(...index))}`, mPlus - norm.at(...index)),
  ],
  absent_error_raw: [
    ["caps2_output_norm"],
    (index, norm) =>
      hinge("Too long by", `${n(norm.at(...index))} − ${mMinus}`, norm.at(...index) - mMinus),
  ],
  L: [
    ["T", "present_error", "absent_error"],
    (index, T, present, absent) =>
      summed([T.at(...index), lambda * (1 - T.at(...index))], {
        factors: [present.at(...index), absent.at(...index)],
        labelOf: (place) => ["T × present_error", `${lambda} (1 − T) × absent_error`][place],
      }),
  ],
  margin_loss: [["L"], (index, L) => summed(L.pick(0, ALL), { labelOf: ofClass })],
  reconstruction_targets: [
    ["y_pred"],
    (index, answer) => [step("mask_with_labels is false, so it is", "y_pred", answer.at(0))],
  ],
  reconstruction_mask: [
    ["reconstruction_targets"],
    ([, j], { data: [target] }) =>
      oneIf("1 at the target", `is ${target} equal to ${j}?`, target === j),
  ],
  caps2_output_masked: [
    ["caps2_output", "reconstruction_mask_reshaped"],
    (index, v, mask) => [times("Capsule × mask", v.at(...index), mask.at(0, 0, index[2]))],
  ],
  squared_difference: [
    ["X_flat", "decoder_output"],
    (index, X, drawn) => {
      const [given, made] = [X.at(...index), drawn.at(...index)];
      const error = given - made;
      return [
        step("Image − drawing", `${n(given)} − ${n(made)}`, error),
        times("Squared", error, error),
      ];
    },
  ],
  reconstruction_loss: [
    ["squared_difference"],
    (index, { data }) => {
      const rows = summed([...data], { labelOf: (pixel) => `pixel ${pixel}` });
      return [
        ...rows,
        step("The mean", `${n(result(rows))} / ${data.length}`, result(rows) / data.length),
      ];
    },
  ],
  loss: [["margin_loss", "reconstruction_loss"], totalLoss],
  correct: [
    ["y", "y_pred"],
    (index, { data: [y] }, { data: [answer] }) =>
      oneIf("1 if y is y_pred", `is ${y} equal to ${answer}?`, y === answer),
  ],
  accuracy: [
    ["correct"],
    (index, correct) => [step("The mean of one image's", "correct", correct.at(0))],
  ],
};

// These are given or stored, and not computed.
const WORDS = {
  X: "A pixel's shade, from 0 for black to 1 for white.",
  features: "The frozen backbone's output for the whole image.",
  W_init: `Drawn at random, with a standard deviation of ${network.initSigma}.`,
  W: "Learned by gradient descent, from W_init.",
  raw_weights: "Zero: before routing, no class is preferred.",
  y: "The label, which you can change beside the image.",
  mask_with_labels: "False, as it is unless training feeds it.",
  ...(network.readsPairs && {
    T: "1 at each of the two labels. It is fed, as it was in training.",
  }),
};

async function copied({ name, copyOf }, index, pass) {
  const [own, original] = await pass.get(name, copyOf.name);
  const place = copyOf.isTiled
    ? index.map((each, axis) => each % original.shape[axis])
    : original.indexAt(own.offsetOf(index));
  const label = copyOf.isTiled ? "A copy of" : "The same number as";
  return { rows: [step(label, at(copyOf.name, place), original.at(...place))] };
}

async function averaged({ averaging: { window, padding } }, [, place], pass) {
  const [X] = await pass.get("X");
  const [, columns, channels] = network.drawnShape;
  const pixel = Math.floor(place / channels);
  const [rows, across] = [Math.floor(pixel / columns), pixel % columns].map((start, axis) =>
    range(window[axis], start * window[axis] - padding[axis][0]).filter(
      (each) => each >= 0 && each < X.shape[axis + 1],
    ),
  );
  const indices = rows.flatMap((row) => across.map((column) => [0, row, column, place % channels]));
  const values = indices.map((index) => X.at(...index));
  const terms = summed(values, { labelOf: (k) => at("X", indices[k]) });
  const mean = step(
    "The mean",
    `${n(result(terms))} / ${values.length}`,
    result(terms) / values.length,
  );
  return { text: "The decoder draws a smaller image than X.", rows: [...terms, mean] };
}

async function standardised([, capsule, dimension], pass) {
  const place = capsule * shapeOf("caps1_raw")[2] + dimension;
  const names = ["features", "feature_statistics/mean", "feature_statistics/stddev"];
  const [feature, mean, spread] = (await pass.get(...names)).map(({ data }) => data[place]);
  const standard = (feature - mean) / spread;
  const moved = standard + network.featureOffset;
  const formula = `(${n(feature)} − (${n(mean)})) / ${n(spread)}`;
  return {
    rows: [
      step(`Feature ${place}, standardised`, formula, standard),
      step("Moved", `${n(standard)} + ${network.featureOffset}`, moved),
      times("Scaled", moved, network.featureScale),
    ],
  };
}

async function byRule(tensor, index, pass) {
  const [families, rule] = RULES[tensor.family];
  const isOf = (family) => (name) => [name, tensorNamed(name).family].includes(family);
  const names = families.map((family) => tensor.inputs.find(isOf(family)));
  const isSquash = ["caps1_output", "caps2_output"].includes(tensor.family);
  if (names.includes(undefined) || (isSquash && !hasArticlesSquash)) return null;
  // With one image W_tiled is W, which need not be fetched again for each image.
  const inputs = await pass.get(...names.map((name) => (name === "W_tiled" ? "W" : name)));
  return { rows: rule(index, ...inputs) };
}

function arithmeticOf(tensor, index, pass, value) {
  const { name, family, layer } = tensor;
  if (layer) return (layer.strides.length ? convolution : dense)(tensor, index, pass, value);
  if (tensor.copyOf) return copied(tensor, index, pass);
  if (tensor.averaging && name === "X_flat") return averaged(tensor, index, pass);
  if (family === "part") return null;
  if (Object.hasOwn(WORDS, name)) return { text: WORDS[name], rows: [] };
  if (name === "caps1_raw" && network.stem === "pretrained") return standardised(index, pass);
  return Object.hasOwn(RULES, family) ? byRule(tensor, index, pass) : null;
}

function comesTo(rows, value) {
  const rounding = 1e-5 * sum(rows.map((row) => Math.abs(row.value))) + 1e-3 * Math.abs(value);
  return !rows.length || Math.abs(result(rows) - value) <= rounding + 1e-9;
}

/** Returns the title, the value, the rows, and perhaps a text and a convolution's pictures. */
export async function explain(name, index, pass) {
  const tensor = tensorNamed(name);
  const value = (await pass.get(name))[0].at(...index);
  const heading = { title: `${at(name, index)} = ${n(value)}`, value };
  if (!Number.isFinite(value)) return { ...heading, text: "It is no finite number.", rows: [] };
  const found = await arithmeticOf(tensor, index, pass, value);
  if (found && comesTo(found.rows, value)) return { ...heading, ...found };
  const from = tensor.inputs.length ? ` from ${tensor.inputs.join(", ")}` : "";
  const text = found
    ? `The script has been edited here. The article's arithmetic would give ${n(result(found.rows))}.`
    : `It is computed${from} by a step that is not the article's.`;
  return { ...heading, text, rows: [], isUnexplained: true };
}
