// Arithmetic is a list of rows. A row has a label, a value, and perhaps a formula or two factors.
// The terms of a sum are followed by their total.

import { count, format } from "../dom.js";
import { placesByFalling, range, sum } from "../tensor.js";

const SHOWN_TERMS = 4;

export const n = (value) => format(value, 4);
export const at = (name, index) => (index.length ? `${name}[${index.join(", ")}]` : name);
export const step = (label, formula, value) => ({ kind: "step", label, formula, value });
export const times = (label, a, b) => ({ kind: "step", label, factors: [a, b], value: a * b });
export const result = (rows) => rows.at(-1).value;

/**
 * A sum of `values`, or of their products with `factors`. A long one shows its largest terms, and
 * the rest together. `always` are further terms, such as a bias.
 */
export function summed(
  values,
  { factors, labelOf, total = "Sum", always = [], most = SHOWN_TERMS },
) {
  const terms = factors ? values.map((value, place) => value * factors[place]) : values;
  const order =
    terms.length <= most + 1 ? range(terms.length) : placesByFalling(terms.map(Math.abs));
  const [shown, rest] =
    terms.length <= most + 1 ? [order, []] : [order.slice(0, most), order.slice(most)];
  const rows = shown.map((place) => ({
    label: labelOf(place),
    factors: factors && [values[place], factors[place]],
    value: terms[place],
  }));
  if (rest.length) {
    const value = sum(rest.map((place) => terms[place]));
    rows.push({ label: `the other ${count(rest.length)}`, value });
  }
  rows.push(...always);
  const value = sum(rows.map((row) => row.value));
  return [...rows.map((row) => ({ ...row, kind: "term" })), { kind: "total", label: total, value }];
}
