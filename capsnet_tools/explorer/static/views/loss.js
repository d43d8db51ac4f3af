// The margin loss, for a chosen label. The curves are the graph's own.

import { differenceNote, hasArticlesMargin } from "../article.js";
import { captioned, chart, keyed, lengthText, shownClasses } from "../charts.js";
import { ACCENT, MARK } from "../colours.js";
import { chosenLabels, labelChoices } from "../controls.js";
import { box, fit, format, html, paragraph, table } from "../dom.js";
import { classCount, network } from "../network.js";
import { most } from "../tensor.js";

const [mPlus, mMinus, lambda] = network.margins;
const { present, absent } = network.costCurves;

function costChart(shown, costs, pass) {
  const top = most([...present, ...absent].map(([, cost]) => cost).concat(costs));
  const plot = chart(
    fit(400, 350),
    fit(260, 170),
    { title: "length", range: [0, 1], ticks: [0, mMinus, 0.5, mPlus, 1] },
    { title: "cost", range: [0, top], ticks: [0, top / 2, top] },
  );
  plot.line(present, ACCENT);
  plot.line(absent, MARK);
  for (const label of shown) {
    const colour = pass.labels.includes(label) ? ACCENT : MARK;
    plot.dot([pass.lengths[label], costs[label]], 5, colour, { stroke: "white" });
  }
  const dots =
    shown.length === classCount
      ? "Each class has a dot."
      : `${shown.length} of the ${classCount} classes have a dot.`;
  return captioned(plot.node, keyed("a true class", ACCENT), keyed("any other", MARK), dots);
}

export default function loss() {
  const labels = labelChoices("True label");
  const [figure, rows] = [html("div"), box("scrolls")];
  const [margin, total] = [html("h3", { id: "margin-loss" }), paragraph()];
  const guessed = paragraph("This image has no label, so the answer stands in for it.");
  const articles =
    `A true class pays for being shorter than ${mPlus}. Each other class pays for being longer than ` +
    `${mMinus}, at ${lambda} times the price. Every class is judged on its own, which is why the ` +
    "lengths need not add up to 1. ";
  return {
    title: "The margin loss",
    intro: [
      paragraph(hasArticlesMargin ? articles : "", "Choose a wrong label to see both costs."),
    ],
    controls: labels.nodes,
    figures: [box("stack", figure, box("note", margin, total, guessed)), rows],
    notes: [differenceNote("T", "L", "loss")],
    async show(pass) {
      const names = ["L", "T", "margin_loss", "reconstruction_loss", "loss"];
      const [costs, T, ...scalars] = (await pass.get(...names)).map(({ data }) => [...data]);
      const [marginLoss, reconstruction, both] = scalars.map(([value]) => value);
      const shown = [...new Set([...shownClasses(pass.lengths), ...pass.labels])];
      labels.show(pass);
      figure.replaceChildren(costChart(shown, costs, pass));
      const cells = shown.map((label) => [
        html("bdi", {}, network.classes[label]),
        String(T[label]),
        lengthText(pass.lengths[label]),
        format(costs[label]),
      ]);
      rows.replaceChildren(table(["Class", "T", "Length", "L"], cells));
      guessed.hidden = !chosenLabels().includes(null);
      margin.textContent = `margin_loss = ${format(marginLoss, 4)}`;
      const isTheSum = Math.abs(marginLoss + network.alpha * reconstruction - both) <= 1e-4 * both;
      const terms = [marginLoss, network.alpha, reconstruction].map((each) => format(each, 4));
      total.textContent =
        isTheSum && network.lossHasDrawing
          ? `loss = ${terms[0]} + ${terms[1]} × ${terms[2]} for the drawing = ${format(both, 4)}`
          : `This network's own loss gives ${format(both, 4)}.`;
    },
  };
}
