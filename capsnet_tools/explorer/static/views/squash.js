// What squash does to a length.

import { captioned, chart } from "../charts.js";
import { ACCENT, MARK, largest } from "../colours.js";
import { box, code, format, html, paragraph, slider } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleSlider } from "../shared.js";
import * as state from "../state.js";

export default function squash(network) {
  const length = slider("Try a length", { max: 5, step: 0.05 }, (value) =>
    state.set({ length: value }),
  );
  const chosen = capsuleSlider(network);
  const curve = html("div");
  const vectors = new Heatmap({ size: 352 });
  return {
    nodes: [
      html("h2", {}, "Squash changes the length, and keeps the direction"),
      paragraph(
        "A capsule's length is to say how sure it is, so it must lie between 0 and 1. Squash gives a vector s the length ",
        code("‖s‖² / (1 + ‖s‖²)"),
        ". Short vectors shrink to almost nothing, and long ones stop just short of 1. All the values of a vector are multiplied by the same factor.",
      ),
      box("controls", length, chosen),
      box("row", curve, vectors.node),
    ],
    show(view, result) {
      const tried =
        view.curve[Math.min(100, Math.max(0, Math.round(20 * state.number("length", 1))))];
      length.follow(tried[0]);
      chosen.follow(view.capsule);
      const plot = chart(
        540,
        340,
        { title: "length before", range: [0, 5], ticks: [0, 1, 2, 3, 4, 5] },
        { title: "length after", range: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1] },
      );
      plot.line(view.curve, "#b9c2ce");
      const inView = ([before]) => before <= 5;
      for (const point of view.primary.filter(inView))
        plot.dot(point, 2.5, ACCENT, { opacity: 0.35 });
      for (const point of view.classes.filter(inView))
        plot.dot(point, 5, "white", { stroke: "#1c2430", "stroke-width": 1.5 });
      const winner = view.classes[result.answer];
      if (inView(winner))
        plot.text([winner[0], winner[1] - 0.06], `class ${network.classes[result.answer]}`);
      plot.line([[tried[0], 0], tried, [0, tried[1]]], MARK, { "stroke-dasharray": "4 3" });
      plot.text(
        [tried[0], 0.05],
        `${format(tried[0])} becomes ${format(tried[1], 2)}`,
        tried[0] > 3.5 ? "end" : "start",
      );
      curve.replaceChildren(
        captioned(
          plot.node,
          "Blue dots are this image's primary capsules, and rings are its class capsules.",
        ),
      );
      const [before, after] = view.primary[view.capsule];
      vectors.show(view.vectors, "signed", largest(view.vectors));
      vectors.describe(
        `Capsule ${view.capsule} before squash (above, length ${format(before)}) and after it (below, length ${format(after)}).`,
      );
    },
  };
}
