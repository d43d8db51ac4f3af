// The links and controls that several views share, and the choices that they keep in the address.

import { button, choice, html, slider } from "./dom.js";
import { capsuleCount, classCount, hasTiles, network, tensorNamed } from "./network.js";
import * as state from "./state.js";
import { ALL, lengthOf, placeOfMost } from "./tensor.js";

export const OUT_OF_TOUR = { card: null, guess: null, depth: null };

export function link(text, changes) {
  const target = { tensor: null, shown: null, at: null, ...OUT_OF_TOUR, ...changes };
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

function choiceOfClass(label, key, usual) {
  const options = [["", usual], ...network.classes.entries()];
  const node = choice(label, options, (value) => state.set({ [key]: value }));
  return { node, show: () => node.show(state.whole(key, 0, classCount - 1)) };
}

export const classChoice = () => choiceOfClass("Class", "class", "the answer");

const LABEL_KEYS = network.readsPairs ? ["label", "label2"] : ["label"];
export const chosenLabels = () => LABEL_KEYS.map((key) => state.whole(key, 0, classCount - 1));

export function labelChoices(name = "Label") {
  const choices = LABEL_KEYS.map((key, place) =>
    choiceOfClass(network.readsPairs ? `${name} ${place + 1}` : name, key, "the answer"),
  );
  return { nodes: choices.map(({ node }) => node), show: () => choices.map(({ show }) => show()) };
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
