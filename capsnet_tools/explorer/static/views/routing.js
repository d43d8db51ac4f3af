// Routing, round by round and beyond the trained number, with the softmax on either axis.

import { captioned, chart, shownClasses } from "../charts.js";
import { ACCENT, MARK, css, largest, legend, scale } from "../colours.js";
import { box, count, format, html, paragraph, table } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, classChoice, link, pixelsOf, placeOf, roundPlayer } from "../shared.js";
import * as state from "../state.js";

const ZERO_TO_ONE = { range: [0, 1], ticks: [0, 0.5, 1] };

function byRound(network, title, round) {
  const ticks = Array.from({ length: network.mostRounds }, (_, place) => place + 1);
  const across = {
    title: `round (trained with ${network.rounds})`,
    range: [1, network.mostRounds],
    ticks,
  };
  const plot = chart(300, 210, across, { title, ...ZERO_TO_ONE });
  plot.upright(round, MARK);
  return plot;
}

function lengthsChart(network, view, round) {
  const plot = byRound(network, "length", round);
  const others = shownClasses(view.lengths.at(-1)).filter((label) => label !== view.class);
  for (const label of [...others, view.class]) {
    const points = view.lengths.map((lengths, place) => [place + 1, lengths[label]]);
    plot.line(points, label === view.class ? ACCENT : "#c3ccd8");
    if (label === view.class) plot.text(points.at(-1), network.classes[label].slice(0, 4));
  }
  return captioned(plot.node, "The class capsules' lengths. The chosen class is blue.");
}

function spreadChart(network, view, round) {
  const plot = byRound(network, "coupling", round);
  ["#c9aed8", "#9560b0", "#4b0a6e"].forEach((colour, which) => {
    plot.line(
      view.spread.map((spread, place) => [place + 1, spread[which]]),
      colour,
    );
  });
  return captioned(
    plot.node,
    "All the couplings. From the top: the largest, the 99th percentile and the median.",
  );
}

function predictionsChart(view, colourOf) {
  const reach = largest(view.points.map(([x, y]) => [x, y])) || 1;
  const axis = (title) => ({ title, range: [-reach, reach], ticks: [-reach, 0, reach] });
  const plot = chart(300, 270, axis("along the class capsule"), axis("across it"));
  plot.upright(0, "#b9c2ce");
  for (const [x, y, coupling] of view.points.toSorted((a, b) => a[2] - b[2])) {
    const radius = 2 + (4 * coupling) / colourOf.high;
    plot.dot([x, y], radius, css(colourOf(coupling)), { stroke: "#8d76a0", "stroke-width": 0.5 });
  }
  return plot.node;
}

function axisText(network, view, isWrong) {
  const [capsules, classes] = [count(capsuleCount(network)), network.classes.length];
  const sums = `One capsule's ${classes} couplings now add up to ${format(view.sums[0])}, and the ${capsules} couplings into this class to ${format(view.sums[1])}.`;
  return isWrong
    ? `Over axis 1, the ${capsules} capsules compete for each class, and no capsule has to choose between classes. The sum becomes an average, which is far shorter, so the lengths collapse. ${sums}`
    : `Over axis 2, the classes: each primary capsule has a total of 1, and must choose how to divide it. ${sums}`;
}

export default function routing(network) {
  const round = () =>
    Math.min(network.mostRounds, Math.max(1, Math.round(state.number("round", network.rounds))));
  const isWrong = () => state.text("axis") === "1";
  const player = roundPlayer(network.mostRounds, round);
  const label = classChoice(network);
  const wrongAxis = html("input", {
    type: "checkbox",
    onchange: () => state.set({ axis: wrongAxis.checked ? 1 : null }),
  });
  const [scatter, strongest, axisNote, movement] = [
    html("div"),
    html("div"),
    paragraph(),
    paragraph(),
  ];
  const key = legend();
  const places = new Heatmap({ size: 230, caption: "The strongest coupling at each place" });
  const image = new Heatmap({ size: 230, caption: "The pixels behind the three strongest" });
  const charts = box("row");
  return {
    nodes: [
      html("h2", {}, "Routing by agreement"),
      paragraph(
        "A class capsule is a weighted sum of predictions. Each round, a prediction that points the way the sum does gets a larger coupling, and so pulls the sum further its way. ",
        link("Try it in two dimensions.", { view: "toy" }),
      ),
      box(
        "controls",
        player.nodes,
        label,
        html("label", { class: "control" }, wrongAxis, "Softmax over the wrong axis"),
      ),
      box(
        "row",
        box("note", html("h3", {}, "Which axis does the softmax take?"), axisNote),
        box("note", html("h3", {}, "Most couplings hardly move"), movement),
      ),
      box(
        "row",
        html(
          "figure",
          {},
          scatter,
          key,
          html(
            "figcaption",
            {},
            "Each prediction for this class, coloured by its coupling. Those far to the right agree.",
          ),
        ),
        places.node,
        image.node,
      ),
      charts,
    ],
    asked: () => ({ round: round(), wrongAxis: isWrong() }),
    show(view, result) {
      player.show();
      label.show(state.text("class"));
      wrongAxis.checked = isWrong();
      const limit = isWrong() ? largest(view.places) : 1;
      const colourOf = scale("coupling", limit);
      key.show(colourOf);
      scatter.replaceChildren(predictionsChart(view, colourOf));
      places.show(view.places, "coupling", limit);
      image
        .showPicture(result.image)
        .mark(...view.strongest.slice(0, 3).map(([capsule]) => pixelsOf(network, capsule)));
      const rows = view.strongest
        .slice(0, 6)
        .map(([capsule, coupling, agreement]) => [
          link(String(capsule), { view: network.ownStem ? "prediction" : "capsules", capsule }),
          placeOf(network, capsule).slice(0, 2).join(", "),
          format(coupling),
          format(agreement, 2),
        ]);
      strongest.replaceChildren(table(["Capsule", "Place", "Coupling", "Agreement"], rows));
      charts.replaceChildren(
        lengthsChart(network, view, round()),
        spreadChart(network, view, round()),
        strongest,
      );
      axisNote.textContent = axisText(network, view, isWrong());
      const [, nearlyAll, most] = view.spread[round() - 1];
      movement.textContent =
        `Every coupling starts at ${format(view.start)}. In round ${round()}, ${format(100 * view.unmoved)}% are still within a tenth of that, ` +
        `99% are at most ${format(nearlyAll)}, and the largest is ${format(most)}.`;
    },
  };
}
