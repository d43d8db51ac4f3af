// The links and controls that several views share, and the choices that they keep in the address.

import { button, choice, html, note, slider } from "./dom.js";
import { overlay, source } from "./image/chosen.js";
import { capsuleCount, classCount, hasTiles, network, tensorNamed } from "./network.js";
import * as state from "./state.js";
import { ALL, lengthOf, placeOfMost } from "./tensor.js";

export const OUT_OF_TOUR = { card: null, guess: null, depth: null, from: null };

/** The tour's card stays, unless `changes` has OUT_OF_TOUR. */
export function link(text, changes) {
  const target = { tensor: null, shown: null, at: null, ...changes };
  const node = html("a", { href: state.addressWith(target) }, text);
  // The image may have changed since the link was made, and a new tab must get it.
  for (const event of ["pointerenter", "pointerdown", "focus"]) {
    node.addEventListener(event, () => (node.href = state.addressWith(target)));
  }
  node.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    state.go(target);
  });
  return node;
}

export const tensorLink = (name, text = name) => link(text, { view: "tensor", tensor: name });

export const chosenClass = (pass) => state.whole("class", 0, classCount - 1, pass.answers[0]);

/** Until one is chosen, the capsule that agrees most with the answer, or else the longest. */
export async function chosenCapsule(pass) {
  const chosen = state.whole("capsule", 0, capsuleCount - 1);
  if (chosen !== null) return chosen;
  if (hasTiles && tensorNamed("agreement")) {
    const [agreement] = await pass.get("agreement");
    return placeOfMost(agreement.pick(0, ALL, pass.answers[0]));
  }
  const [capsules] = await pass.get("caps1_output");
  return placeOfMost(capsules.pick(0, ALL, ALL).map(lengthOf));
}

export const capsuleSlider = () =>
  slider("Primary capsule", { max: capsuleCount - 1 }, (capsule) => state.set({ capsule }));

export function classChoice() {
  const options = [["", "the answer"], ...network.classes.entries()];
  const node = choice("Class", options, (value) => state.set({ class: value }));
  return { node, show: () => node.show(state.whole("class", 0, classCount - 1)) };
}

const LABEL_KEYS = network.readsPairs ? ["label", "label2"] : ["label"];

/** An example has its own label, and so has the one that overlays it. Otherwise it is null. */
export function chosenLabels() {
  const known = [source().example, overlay()].map((each) => network.exampleLabels[each] ?? null);
  return LABEL_KEYS.map((key, place) => state.whole(key, 0, classCount - 1, known[place]));
}

/** A change to one of a pair's labels also fixes the other, which might have followed the answer. */
export function labelChoices(name = "Label") {
  let shown = [];
  const choose = (place, label) =>
    state.set(Object.fromEntries(shown.with(place, label).map((each, k) => [LABEL_KEYS[k], each])));
  const nodes = LABEL_KEYS.map((key, place) =>
    choice(
      network.readsPairs ? `${name} ${place + 1}` : name,
      [...network.classes.entries()],
      (label) => choose(place, label),
    ),
  );
  return {
    nodes,
    show: (pass) => (shown = pass.labels).forEach((label, k) => nodes[k].show(label)),
  };
}

/** A note for a chosen capsule that is all zeros, whose predictions are then blank. */
export function zeroNote() {
  const node = note(
    "This capsule is zero: it has found nothing here. So all its predictions are zero too. Choose another.",
  );
  node.show = (capsule) => (node.hidden = capsule.flat().some(Boolean));
  return node;
}

/** A slider for the round, with Step and Play. `key` is the round's name in the address. */
export function roundPlayer(key, most, usual) {
  const current = () => state.whole(key, 1, most, usual);
  const choose = (round) => state.set({ [key]: round });
  const rounds = slider("Round", { min: 1, max: most }, choose);
  let [timer, isPaused] = [null, false];
  const stop = () => {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  };
  const advance = () => (!rounds.isConnected || current() >= most ? stop() : choose(current() + 1));
  const play = button("Play", () => {
    if (timer) {
      isPaused = true;
      return stop();
    }
    if (!isPaused || current() === most) choose(1);
    isPaused = false;
    play.textContent = "Pause";
    timer = setInterval(advance, 700);
  });
  const step = button("Step", () => choose((current() % most) + 1));
  return { nodes: [play, step, rounds], current, show: () => rounds.show(current()) };
}
