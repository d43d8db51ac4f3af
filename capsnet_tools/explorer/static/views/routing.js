// Routing, round by round and beyond the trained number, with the softmax on either axis.

import { differenceNote } from "../article.js";
import { captioned, chart, keyed, lengthText } from "../charts.js";
import { ACCENT, MARK, css, largest, legend, scale } from "../colours.js";
import { chosenCapsule, chosenClass, classChoice, link, roundPlayer } from "../controls.js";
import { box, count, fit, format, html, paragraph, table } from "../dom.js";
import { Heatmap, ROWS_AND_COLUMNS } from "../heatmap.js";
import { imageCanvas } from "../image/canvas.js";
import {
  byPlace,
  capsuleCount,
  classCount,
  hasTiles,
  layers,
  network,
  pixelsOf,
  placeOf,
} from "../network.js";
import * as state from "../state.js";
import { ALL, dot, lengthOf, most, placeOfMost, placesByFalling, range, sum } from "../tensor.js";
import { whyNoTiles } from "./tiles.js";

export const whyNoRounds = hasTiles
  ? "The script's routing has been edited, so that the page cannot run it for further rounds."
  : whyNoTiles;
export const EXPERIMENTS =
  "In our experiments, networks that were trained with one round, and so with equal couplings, did as well as those with more.";
const RIVALS =
  " Rival classes grow too: each round, a class keeps the predictions that agree with it and sheds those that cancel them. Training never saw so many rounds.";
const LINE_COLOURS = [ACCENT, "#c2571a", "#2e8b57", "#8a94a3"];
const STRONGEST = 5;
const SHADES = 24; // of the predictions' dots
const size = () => [fit(240, 175), fit(200, 150)];
const nameOf = (label) => network.classes[label];

/** Across: along the class capsule. Up: the direction in which the rest spreads most. */
function inAPlane(predictions, capsule) {
  const unit = (vector) => vector.map((value) => value / (lengthOf(vector) || 1));
  const along = unit(capsule);
  const across = predictions.map((each) => dot(each, along));
  const rests = predictions.map((each, i) => each.map((value, k) => value - across[i] * along[k]));
  let up = unit(rests[placeOfMost(rests.map(lengthOf))]);
  for (let turn = 0; turn < 8; turn++) {
    const shares = rests.map((rest) => dot(rest, up));
    up = unit(up.map((_, k) => sum(rests.map((rest, i) => shares[i] * rest[k]))));
  }
  return rests.map((rest, i) => [across[i], dot(rest, up)]);
}

function predictionsChart(points, couplings, colourOf, chosen) {
  const reach = largest(points) || 1;
  const axis = (title) => ({ title, range: [-reach, reach], ticks: [-reach, 0, reach] });
  const plot = chart(...size(), axis("along the class capsule"), axis("across it"));
  plot.upright(0, "#b9c2ce");
  const shades = couplings.map((coupling) => Math.round((SHADES * coupling) / colourOf.high));
  for (const shade of range(SHADES + 1)) {
    const own = points.filter((_, i) => shades[i] === shade);
    const radius = 2 + (4 * shade) / SHADES;
    if (!shade) plot.dots(own, radius + 0.5, "#8d76a0"); // or the palest would not show
    plot.dots(own, radius, css(colourOf((colourOf.high * shade) / SHADES)));
  }
  plot.dot(points[chosen], 7, "none", { stroke: MARK, "stroke-width": 2 });
  return plot.node;
}

function lengthsChart(lengths, label, round) {
  const rounds = range(lengths.length, 1);
  const ticks = [...new Set([1, round, rounds.length])];
  const plot = chart(
    ...size(),
    { title: `round (trained: ${network.rounds})`, range: [1, rounds.length], ticks },
    { title: "length", range: [0, 1], ticks: [0, 0.5, 1] },
  );
  plot.upright(round, MARK);
  const ordered = new Set([label, ...placesByFalling(lengths.at(-1))]);
  const shown = [...ordered].slice(0, LINE_COLOURS.length);
  const curveOf = (each) => rounds.map((r) => [r, lengths[r - 1][each]]);
  shown.forEach((each, k) => plot.line(curveOf(each), LINE_COLOURS[k]));
  const names = shown.map((each, k) => keyed(nameOf(each), LINE_COLOURS[k]));
  return captioned(plot.node, "Class capsules: ", ...names);
}

/** `first` and `now` are all the couplings, in round 1 and in this round. */
function movementText(first, now, round) {
  if (round === 1) return `Every coupling starts at ${format(first[0])}. Step on to see them move.`;
  const unmoved = now.filter((value, k) => Math.abs(value / first[k] - 1) < 0.1).length;
  return (
    `Every coupling starts at ${format(first[0])}. In round ${round}, ${count(unmoved)} of the ` +
    `${count(now.length)} are still within a tenth of that, and the largest is ${format(most(now))}.`
  );
}

function changeText(lengths, label, round, isTied) {
  const [first, now] = [lengths[0], lengths[round - 1]];
  const [before, after] = [first, now].map((each) => nameOf(placeOfMost(each)));
  const capsule = `The capsule of ${nameOf(label)}`;
  if (round === 1) return `${capsule} has the length ${lengthText(now[label])}.`;
  const longest = before === after ? `is still ${after}` : `was ${before}, and is now ${after}`;
  const rivals = now.filter((length) => length > 0.5).length > 1 && round > network.rounds;
  return (
    `${capsule} has gone from the length ${lengthText(first[label])} to ${lengthText(now[label])}.` +
    (isTied ? "" : ` The longest ${longest}.`) +
    (rivals ? RIVALS : "")
  );
}

/** The sums tell the axis, since an edit to the script may have changed it. */
function axisText(ofCapsule, ofClass) {
  const sums =
    `One capsule's ${classCount} couplings add up to ${format(sum(ofCapsule))}, and the ` +
    `${count(capsuleCount)} into this class to ${format(sum(ofClass))}.`;
  const addsToOne = (couplings) => Math.abs(sum(couplings) - 1) < 1e-3;
  if (addsToOne(ofCapsule) === addsToOne(ofClass)) return sums;
  return addsToOne(ofClass)
    ? `Over axis 1, each class divides 1 among all the primary capsules, so its sum is only an average. ${sums}`
    : `Over axis 2, each primary capsule divides 1 among the classes. ${sums}`;
}

function strongestTable() {
  const rows = range(Math.min(STRONGEST, capsuleCount)).map(() => range(4).map(() => html("span")));
  const node = table(["Capsule", "Row, column", "Coupling", "Agreement"], rows);
  let capsules = [];
  const targets = rows.map(([cell], place) => {
    const onclick = () => state.go({ view: "prediction", capsule: capsules[place] });
    return cell.appendChild(html("button", { onclick }));
  });
  node.show = (strongest, couplings, agreements) => {
    capsules = strongest;
    rows.forEach(([, place, coupling, agreement], k) => {
      targets[k].textContent = strongest[k];
      place.textContent = layers.length ? placeOf(strongest[k]).slice(0, 2).join(", ") : "none";
      coupling.textContent = format(couplings[strongest[k]]);
      agreement.textContent = format(agreements[strongest[k]], 2);
    });
  };
  return node;
}

export default function routing() {
  const title = "Routing by agreement";
  if (!network.stages.rounds) return { title, whyNot: whyNoRounds };
  const [mostRounds] = network.stages.rounds.outputs.couplings;
  const [player, classes] = [roundPlayer("round", mostRounds, network.rounds), classChoice()];
  const wrongAxis = html("input", {
    type: "checkbox",
    onchange: () => state.set({ axis: wrongAxis.checked ? 1 : null }),
  });
  const [scatter, growth, key, strongest] = [html("div"), html("div"), legend(), strongestTable()];
  const [movement, axis] = [html("p", { id: "movement" }), html("p", { id: "axis" })];
  const [places, image] = [
    "Each place's strongest coupling",
    "The pixels behind the strongest",
  ].map((caption) => new Heatmap(ROWS_AND_COLUMNS, { size: fit(150, 130), caption }));
  const caption = html(
    "figcaption",
    {},
    "Predictions, by coupling. The chosen capsule's has a ring.",
  );
  return {
    title,
    intro: [
      paragraph(
        "A class capsule is a weighted sum of predictions. Each round, a prediction that points the " +
          `way the sum does gets a larger coupling. ${EXPERIMENTS} `,
        link("Try it in two dimensions.", { view: "toy" }),
      ),
    ],
    controls: [
      player.nodes,
      classes.node,
      html("label", { class: "control" }, wrongAxis, "Softmax over the wrong axis"),
    ],
    figures: [
      box("row", html("figure", {}, scatter, caption, key), growth),
      box("note", movement, axis),
    ],
    notes: [differenceNote("routing_weights")],
    more: [
      box(
        "row",
        html("div", {}, html("h3", {}, "The strongest couplings to this class"), strongest),
        layers.length ? [places.node, image.node] : [],
      ),
    ],
    async show(pass) {
      const [round, label] = [player.current(), chosenClass(pass)];
      const isWrong = state.text("axis") === "1";
      const [predictions] = await pass.get("caps2_predicted", "caps1_output"); // in one request
      const traced = await pass.trace(isWrong ? "wrong_rounds" : "rounds");
      const names = ["couplings", "capsules", "agreements"];
      const [couplings, capsules, agreements] = await traced.get(...names);

      const lengths = capsules.pick(ALL, ALL, ALL).map((each) => each.map(lengthOf));
      const [pairs] = couplings.strides;
      const [first, now] = [0, round - 1].map((r) =>
        couplings.data.subarray(r * pairs, (r + 1) * pairs),
      );
      const toClass = couplings.pick(round - 1, ALL, label);
      const toAgree = agreements.pick(round - 1, ALL, label);
      const order = range(capsuleCount).sort(
        (a, b) => toClass[b] - toClass[a] || toAgree[b] - toAgree[a],
      );

      player.show();
      classes.show();
      wrongAxis.checked = isWrong;
      // The scale always reaches past equal couplings, so that those of the wrong axis look small.
      const limit = Math.max(Math.min(1, 3 / classCount), most(toClass));
      const colourOf = scale("coupling", limit);
      key.show(colourOf);
      const points = inAPlane(
        predictions.pick(0, ALL, label, ALL),
        capsules.pick(round - 1, label, ALL),
      );
      const chosen = await chosenCapsule(pass);
      scatter.replaceChildren(predictionsChart(points, toClass, colourOf, chosen));
      growth.replaceChildren(lengthsChart(lengths, label, round));
      movement.textContent = `${movementText(first, now, round)} ${changeText(lengths, label, round, pass.isTied)}`;
      axis.textContent = axisText(couplings.pick(round - 1, chosen, ALL), toClass);
      strongest.show(order, toClass, toAgree);
      if (!layers.length) return;
      places.show(byPlace(toClass, most), "coupling", limit);
      image.showCanvas(imageCanvas(pass.image)).mark(pixelsOf(order[0]));
    },
  };
}
