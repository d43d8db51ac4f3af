// Shows the tour's current card above the view. A first visit begins with it.

import { CARDS } from "./cards.js";
import { OUT_OF_TOUR } from "./controls.js";
import { box, button, html, paragraph } from "./dom.js";
import * as state from "./state.js";

// What a card must not inherit from the last one. The image stays.
const VIEW_KEYS = ["tensor", "shown", "at", "class", "round", "axis", "nudges", "label", "label2"];
const FRESH_VIEW = Object.fromEntries([...VIEW_KEYS, "depth", "guess"].map((key) => [key, null]));

function opening(number) {
  const { question, before, show } = CARDS[number - 1];
  return { ...FRESH_VIEW, card: number, ...(question ? before : show) };
}

/** Three answers, in an order that says nothing of which is right. */
function optionsOf({ right, wrong }) {
  const options = [...new Set([right, ...wrong])].slice(0, 3);
  const digitsOf = (option) => Number(option.replace(/\D/g, ""));
  return options.sort((a, b) => digitsOf(a) - digitsOf(b));
}

function bodyOf({ question, text, task, show }) {
  const guess = state.text("guess");
  if (question && guess === null) {
    const answer = (option) => state.go({ ...FRESH_VIEW, ...show, guess: option });
    const options = optionsOf(question).map((option) => button(option, () => answer(option)));
    return [paragraph(question.text), box("options", options)];
  }
  const verdict =
    question && (guess === question.right ? `Yes, ${guess}. ` : `It is ${question.right}. `);
  return [
    paragraph(verdict ? html("b", {}, verdict) : null, text),
    html("p", { class: "task" }, html("b", {}, "Try: "), task),
  ];
}

export function tourPanel() {
  const panel = document.getElementById("tour");
  let [number, shownKey] = [1, null];
  const leave = (changes) => state.go({ ...OUT_OF_TOUR, ...changes });
  const back = button("Back", () => state.go(opening(number - 1)));
  const next = button("Next", () =>
    number < CARDS.length ? state.go(opening(number + 1)) : leave({ ...FRESH_VIEW, view: "sizes" }),
  );
  next.className = "primary";
  const [title, body] = [html("h2"), html("div", { "aria-live": "polite" })];
  const place = html("span", { class: "soft" });
  panel.append(
    title,
    body,
    box(
      "steps",
      place,
      button("Leave", () => leave({})),
      back,
      next,
    ),
  );

  const tab = html("a", { href: "#" }, "Tour");
  tab.addEventListener("click", (event) => {
    event.preventDefault();
    state.go(opening(number));
  });

  return {
    tab,
    /** Returns whether the tour is on. */
    show() {
      const asked = state.whole("card", 1, CARDS.length, state.isEmpty() ? 1 : null);
      panel.hidden = asked === null;
      if (panel.hidden) return false;
      number = asked;
      if (state.text("view") === null) state.set(opening(number));
      const key = [number, state.text("guess")].join();
      if (key === shownKey) return true;
      shownKey = key;
      const hadFocus = body.contains(document.activeElement);
      title.textContent = CARDS[number - 1].title;
      body.replaceChildren(...bodyOf(CARDS[number - 1]));
      place.textContent = `${number} of ${CARDS.length}`;
      back.disabled = number === 1;
      next.textContent = number < CARDS.length ? "Next" : "Finish";
      if (hadFocus) next.focus();
      return true;
    },
  };
}
