// What squash does to a length. The curve is the graph's own.

import { differenceNote, hasArticlesSquash } from "../article.js";
import { captioned, chart } from "../charts.js";
import { ACCENT, MARK, largest } from "../colours.js";
import { capsuleSlider, chosenCapsule } from "../controls.js";
import { box, code, fit, format, html, paragraph, slider } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { hasTiles, inRound, network, tensorNamed } from "../network.js";
import * as state from "../state.js";
import { ALL, lengthOf, most, placeOfMost, range } from "../tensor.js";

const TRIED = { max: 5, step: 0.05 };
const pairs = (before, after) => before.map((vector, k) => [vector, after[k]].map(lengthOf));

async function classLengths(pass) {
  const sums = inRound("weighted_sum", network.rounds);
  if (!hasTiles || !tensorNamed(sums)) return [];
  const [before] = await pass.get(sums);
  return pairs(before.pick(0, 0, ALL, ALL), pass.capsules.pick(0, 0, ALL, ALL));
}

function axesFor(points) {
  const step = Math.max(1, Math.ceil(most(points.map(([before]) => before)) / 5));
  const curve = network.squashCurve.filter(([before]) => before <= 5 * step);
  const top = Math.max(1, most([...curve, ...points].map(([, after]) => after)));
  const plot = chart(
    fit(460, 350),
    fit(290, 190),
    { title: "length before", range: [0, 5 * step], ticks: range(6).map((k) => k * step) },
    { title: "length after", range: [0, top], ticks: [0, top / 2, top] },
  );
  plot.line(curve, "#b9c2ce");
  return plot;
}

export default function squash() {
  if (!network.squashCurve) {
    const whyNot = `This network's primary capsules come from ${network.parts.primary_capsules}.`;
    return { title: "Squash", whyNot };
  }
  const length = slider("Try a length", TRIED, (value) => state.set({ length: value }));
  const [chosen, figure] = [capsuleSlider(), html("div")];
  const vectors = range(2).map(
    () => new Heatmap(["", "dimension"], { size: 272, hasLegend: false }),
  );
  const articles = [
    "A capsule's length is to say how sure it is, so it must lie between 0 and 1. Squash gives a vector s the length ",
    code("‖s‖² / (1 + ‖s‖²)"),
    ". All the values of a vector are multiplied by the same factor.",
  ];
  return {
    title: hasArticlesSquash
      ? "Squash changes the length, and keeps the direction"
      : "This network's squash",
    intro: [
      hasArticlesSquash
        ? paragraph(...articles)
        : paragraph("The curve is what this network's own squash does to a vector along one axis."),
    ],
    controls: [length, chosen],
    figures: [figure, box("stack", ...vectors.map((each) => each.node))],
    notes: [differenceNote("caps1_output")],
    async show(pass) {
      const capsule = await chosenCapsule(pass);
      const found = await pass.get("caps1_raw", "caps1_output");
      const [before, after] = found.map((each) => each.pick(0, ALL, ALL));
      const [primary, classes] = [pairs(before, after), await classLengths(pass)];
      const asked = state.number("length", 0, TRIED.max, 1);
      const nearness = network.squashCurve.map(([each]) => -Math.abs(each - asked));
      const tried = network.squashCurve[placeOfMost(nearness)];
      length.show(tried[0]);
      chosen.show(capsule);

      const plot = axesFor([...primary, ...classes]);
      plot.dots(primary, 2.5, ACCENT, { opacity: 0.6 });
      const ring = { stroke: "#1c2430", "stroke-width": 1.5 };
      for (const point of classes) plot.dot(point, 5, "white", ring);
      plot.dot(primary[capsule], 5, MARK);
      plot.line([[tried[0], 0], tried, [0, tried[1]]], MARK, { "stroke-dasharray": "4 3" });
      const caption = [
        `A length of ${format(tried[0])} becomes ${format(tried[1], 2)}. `,
        "The dots are this image's primary capsules, with the chosen one in orange. ",
        classes.length ? "The rings are its class capsules." : "",
      ];
      figure.replaceChildren(captioned(plot.node, ...caption));
      [before, after].forEach((capsules, k) => {
        const when = ["Before", "After"][k];
        vectors[k].show([capsules[capsule]], "signed", largest(before[capsule]));
        vectors[k].describe(`${when} squash, its length is ${format(primary[capsule][k])}.`);
      });
    },
  };
}
