// The margin loss, for a chosen label.

import { captioned, chart, shownClasses } from "../charts.js";
import { ACCENT, MARK } from "../colours.js";
import { box, choice, format, html, paragraph, table } from "../dom.js";
import * as state from "../state.js";

export default function loss(network) {
  const [mPlus, mMinus, lambda] = network.margins;
  const label = choice(
    "The true label",
    [["", "the network's answer"], ...network.classes.entries()],
    (value) => state.set({ label: value }),
  );
  const [figures, total] = [box("row"), box("note")];
  const lengths = Array.from({ length: 51 }, (_, place) => place / 50);
  return {
    nodes: [
      html("h2", {}, "The margin loss"),
      paragraph(
        `The true class pays for every bit by which its capsule is shorter than ${mPlus}. Each other class pays for being longer than ${mMinus}, at ${lambda} times the price. ` +
          "Every class is judged on its own, which is why the lengths need not add up to 1. Choose a wrong label to see both costs.",
      ),
      box("controls", label),
      figures,
      total,
    ],
    show(view, result) {
      label.show(state.text("label"));
      const plot = chart(
        480,
        320,
        { title: "length", range: [0, 1], ticks: [0, mMinus, 0.5, mPlus, 1] },
        { title: "cost", range: [0, 0.85], ticks: [0, 0.2, 0.4, 0.6, 0.8] },
      );
      plot.line(
        lengths.map((length) => [length, Math.max(0, mPlus - length) ** 2]),
        ACCENT,
      );
      plot.line(
        lengths.map((length) => [length, lambda * Math.max(0, length - mMinus) ** 2]),
        MARK,
      );
      plot.text([0.14, 0.62], "the true class");
      plot.text([0.88, 0.4], "any other class", "end");
      const shown = [...new Set([...shownClasses(result.lengths), result.label])];
      for (const each of shown) {
        plot.dot([result.lengths[each], view.L[each]], 5, each === result.label ? ACCENT : MARK, {
          stroke: "white",
        });
      }
      const rows = shown.map((each) => [
        network.classes[each],
        each === result.label ? "1" : "0",
        result.lengths[each].toFixed(3),
        view.L[each].toFixed(5),
      ]);
      figures.replaceChildren(
        captioned(plot.node, "A dot for each class."),
        box("scrolls", table(["Class", "T", "Length", "L"], rows)),
      );
      total.replaceChildren(
        html("h3", { id: "margin-loss" }, `margin_loss = ${format(view.margin_loss, 4)}`),
        paragraph(
          network.ownLoss
            ? `Your own loss gives ${format(view.loss, 4)}.`
            : `loss = ${format(view.margin_loss, 4)} + ${format(view.alpha)} × the reconstruction loss ${format(view.reconstruction_loss, 4)} = ${format(view.loss, 4)}`,
        ),
      );
    },
  };
}
