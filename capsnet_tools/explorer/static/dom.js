// Elements and controls. Text is only ever set as text, so a class's name cannot become markup.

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
export const format = (value, digits = 3) =>
  String(Number(value.toPrecision(digits))).replace("-", "−");
export const count = (value) => value.toLocaleString("en");

export function slider(label, { min = 0, max, step = 1, value = min, unit = "" }, onChange) {
  const output = html("output");
  const input = html("input", { type: "range", min, max, step, "aria-label": label });
  const node = html("label", { class: "control" }, html("span", {}, label), input, output);
  node.show = (shown) => {
    input.value = shown;
    output.textContent = format(Number(input.value), 6) + unit;
  };
  // An answer to an earlier position must not pull the thumb back while it is being moved.
  node.follow = (shown) => document.activeElement !== input && node.show(shown);
  input.addEventListener("input", () => {
    node.show(input.value);
    onChange(Number(input.value));
  });
  node.show(value);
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
  const line = (tag, cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  return html(
    "table",
    {},
    line("th", headings),
    rows.map((cells) => line("td", cells)),
  );
}
