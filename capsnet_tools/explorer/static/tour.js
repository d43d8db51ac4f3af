// Shows the tour's current card above the view. A first visit begins with it. In the address, `card`
// is the open card, `place` the last one that was open, and `from` the exercise that has sent us here.

import { CARDS as FIRST_CARDS } from "./cards.js";
import { OUT_OF_TOUR } from "./controls.js";
import { box, button, html, paragraph } from "./dom.js";
import { LAST_CARDS } from "./exercise.js";
import { shapeOf, shapeText } from "./network.js";
import * as state from "./state.js";

const CARDS = [...FIRST_CARDS, ...LAST_CARDS];
// What a card must not inherit from the last one. The image and the capsule stay.
const VIEW_KEYS = "tensor shown at class round axis nudges label label2 depth guess from";
const FRESH_VIEW = Object.fromEntries(VIEW_KEYS.split(" ").map((key) => [key, null]));
const kept = (key) => state.whole(key, 1, CARDS.length);

/** A `guess` that is not null skips the card's question. */
function opening(number, guess = null) {
  const { question, before, show } = CARDS[number - 1];
  const view = question && guess === null ? before : show;
  return { ...FRESH_VIEW, card: number, place: number, guess, ...view };
}

/** Three answers, in an order that says nothing of which is right. */
function optionsOf({ right, wrong }) {
  const options = [...new Set([right, ...wrong])].slice(0, 3);
  const digitsOf = (option) => Number(option.replace(/\D/g, ""));
  return options.sort((a, b) => digitsOf(a) - digitsOf(b));
}

/** What goes in, and what comes out. The last is held back while it is asked for. */
function shapesLine(steps, isAsked) {
  const nodes = steps.flatMap((names, k) =>
    names.flatMap((name, place) => {
      const isHeld = isAsked && k === steps.length - 1;
      const shape = isHeld ? "?" : shapeText(shapeOf(name)).replaceAll(" × ", "×");
      return [place ? ", " : k ? " → " : "", html("span", {}, `${name} `, html("b", {}, shape))];
    }),
  );
  return box("shapes", nodes);
}

function bodyOf(number) {
  const { shapes, question, text, task, body } = CARDS[number - 1];
  const explained = (card) =>
    card ? button(`✗ Card ${card}`, () => state.go({ ...opening(card, ""), from: number })) : "✗";
  if (body) return [body(explained)];
  const guess = state.text("guess");
  if (question && guess === null) {
    const options = optionsOf(question).map((each) =>
      button(each, () => state.go(opening(number, each))),
    );
    return [shapesLine(shapes, true), paragraph(question.text), box("options", options)];
  }
  const verdict =
    question && (guess === question.right ? `Yes, ${guess}. ` : `It is ${question.right}. `);
  return [
    shapesLine(shapes, false),
    paragraph(guess && verdict ? html("b", {}, verdict) : null, text),
    html("p", { class: "task" }, html("b", {}, "Try: "), task),
  ];
}

export function tourPanel() {
  const panel = document.getElementById("tour");
  let [number, shownKey] = [1, null];
  const leave = button("Leave", () => state.go(OUT_OF_TOUR));
  const back = button("Back", () => state.go(opening(number - 1)));
  const next = button("Next", () => {
    if (kept("from")) state.go(opening(kept("from")));
    else if (number < CARDS.length) state.go(opening(number + 1));
    else state.go({ ...OUT_OF_TOUR, place: null });
  });
  next.className = "primary";
  const [title, body] = [html("h2"), html("div", { "aria-live": "polite" })];
  const place = html("span", { class: "soft" });
  panel.append(title, body, box("steps", place, leave, back, next));

  const tab = html("a", { href: "#" });
  tab.addEventListener("click", (event) => {
    event.preventDefault();
    state.go(opening(kept("place") ?? 1));
  });

  return {
    tab,
    /** Returns whether the tour is on. */
    show() {
      const asked = kept("card") ?? (state.isEmpty() ? 1 : null);
      panel.hidden = asked === null;
      tab.textContent = panel.hidden && kept("place") ? `Tour, card ${kept("place")}` : "Tour";
      if (panel.hidden) return false;
      number = asked;
      if (state.text("view") === null) state.set(opening(number));
      else if (kept("place") !== number) state.set({ place: number });
      const key = JSON.stringify([number, state.text("guess"), kept("from")]);
      if (key === shownKey) return true;
      shownKey = key;
      const hadFocus = body.contains(document.activeElement);
      title.textContent = CARDS[number - 1].title;
      body.replaceChildren(...bodyOf(number));
      place.textContent = `${number} of ${CARDS.length}`;
      back.disabled = number === 1;
      const onward = number < CARDS.length ? "Next" : "Finish";
      next.textContent = kept("from") ? "To the exercise" : onward;
      if (hadFocus) next.focus();
      return true;
    },
  };
}
