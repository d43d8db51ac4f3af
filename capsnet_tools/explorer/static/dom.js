// Elements and controls. Text is only ever set as text, so a class's name cannot become markup.

import { clearMessage, showMessage } from "./messages.js";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child != null));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const box = (className, ...children) => html("div", { class: className }, ...children);
export const paragraph = (...children) => html("p", {}, ...children);
export const code = (text) => html("code", {}, text);
export const button = (text, onclick) => html("button", { type: "button", onclick }, text);
export const note = (...children) => html("p", { class: "note" }, ...children);
export const format = (value, digits = 3) =>
  String(Number(value.toPrecision(digits))).replaceAll("-", "−");
export const count = (value) => value.toLocaleString("en");
export const counted = (value, one, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

export const narrowScreen = matchMedia("(max-width: 700px)");
/** A size in pixels: the first, or the second on a phone. */
export const fit = (wide, narrow) => (narrowScreen.matches ? narrow : wide);

/** The page uses the nearest allowed value as it is typed, and the box shows that one on Enter. */
export function numberBox(label, { min = 0, max, step = 1 }, onChange, name = label) {
  const input = html("input", { type: "number", min, max, step, "aria-label": label });
  const limits = `${name} goes from ${format(min, 7)} to ${format(max, 7)}, in steps of ${step}.`;
  let [shown, isTyping] = [min, false];
  input.show = (value) => {
    shown = Number(value.toPrecision(7));
    if (!isTyping) input.value = shown;
  };
  input.addEventListener("input", () => {
    isTyping = true;
    if (!input.value) return;
    input.show(Math.min(max, Math.max(min, step * Math.round(input.value / step))));
    onChange(shown);
  });
  input.addEventListener("change", () => {
    if (input.value && Number(input.value) === shown) clearMessage("number");
    else showMessage(`${limits} It is now ${format(shown, 7)}.`, "number");
    [isTyping, input.value] = [false, shown];
  });
  input.addEventListener("blur", () => ([isTyping, input.value] = [false, shown]));
  return input;
}

/** A slider, and a box to type its value in. */
export function slider(label, { min = 0, max, step = 1 }, onChange, name = label) {
  const typed = numberBox(`${label}, as a number`, { min, max, step }, onChange, name);
  const input = html("input", { type: "range", min, max, step, "aria-label": label });
  const node = box("control", html("span", {}, label), input, typed);
  node.show = (value) => {
    input.value = value;
    typed.show(value);
  };
  input.addEventListener("input", () => onChange(Number(input.value)));
  return node;
}

/** `options` are [value, text] pairs. The empty value stands for null. */
export function choice(label, options, onChange) {
  const select = html(
    "select",
    { onchange: () => onChange(select.value === "" ? null : select.value), "aria-label": label },
    options.map(([value, text]) => html("option", { value }, text)),
  );
  const node = html("label", { class: "control" }, html("span", {}, label), select);
  node.show = (value) => (select.value = value ?? "");
  return node;
}

export function table(headings, rows) {
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, line("th", headings), ...rows.map((cells) => line("td", cells)));
}
