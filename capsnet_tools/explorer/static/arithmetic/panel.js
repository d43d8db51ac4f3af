// Lays out one value's arithmetic, with a row for each term.

import { box, fit, html, paragraph } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { reporting } from "../messages.js";
import { explain } from "./explain.js";
import { n } from "./rows.js";

const cell = (text, more = {}) => html("td", more, text);

function tableRow({ kind, label, formula, factors, value }) {
  const working = factors
    ? [cell(n(factors[0])), cell("×"), cell(n(factors[1]))]
    : [cell(formula ?? "", { colspan: 3, class: "formula" })];
  const sign = factors || formula ? "=" : "";
  return html("tr", { class: kind }, html("th", {}, label), working, cell(sign), cell(n(value)));
}

function pictures({ values, weights, products }) {
  const small = (caption, numbers, kind) =>
    new Heatmap(ROWS_AND_COLUMNS, { size: fit(81, 63), cell: 27, caption, hasLegend: false }).show(
      numbers,
      kind,
    ).node;
  const isSigned = values.flat().some((value) => value < 0);
  return box(
    "product",
    small("window", values, isSigned ? "signed" : "size"),
    "×",
    small("kernel", weights, "signed"),
    "=",
    small("products", products, "signed"),
  );
}

export function arithmeticPanel() {
  const node = html("div", { class: "note", id: "arithmetic", "aria-live": "polite" });
  let newest = null;
  node.explain = (name, index, pass) =>
    reporting("arithmetic", async () => {
      const asked = (newest = explain(name, index, pass));
      const { title, text, pictured, rows } = await asked;
      if (asked !== newest) return;
      const parts = [
        html("h3", {}, title),
        text && paragraph(text),
        pictured && pictures(pictured),
        rows.length && html("table", {}, rows.map(tableRow)),
      ];
      node.replaceChildren(...parts.filter(Boolean));
    });
  return node;
}
