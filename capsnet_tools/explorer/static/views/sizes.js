// Try other sizes for the article's graph, and see every tensor's shape follow.

import { box, button, choice, count, format, html, numberBox, paragraph, svg } from "../dom.js";
import { network, shapeText } from "../network.js";
import { ARTICLES_SIZES, graphOf } from "../shapes.js";
import * as state from "../state.js";
import { most, product, sum } from "../tensor.js";

const PADDINGS = ["valid", "same"];
const ofConvolution = (n) => [
  [`kernel${n}`, "kernel", 64],
  [`stride${n}`, "stride", 16],
  [`padding${n}`, "padding"],
];
// By group: each size's key, its label and its largest value.
const GROUPS = {
  Images: [
    ["height", "height", 256],
    ["width", "width", 256],
    ["channels", "channels", 16],
    ["batch", "batch", 1024],
  ],
  conv1: [["filters1", "maps", 1024], ...ofConvolution(1)],
  conv2: [["maps", "kinds", 256], ...ofConvolution(2)],
  Capsules: [
    ["dims1", "primary size", 64],
    ["dims2", "class size", 256],
    ["classes", "classes", 10000],
  ],
};
const LEAST = { classes: 2, dims2: 2 };
const BLOCK = { width: 300, height: 56, slant: 0.4 };

function chosenSizes() {
  const read = ([key, , max]) => {
    if (max) return [key, state.whole(key, LEAST[key] ?? 1, max, ARTICLES_SIZES[key])];
    return [key, PADDINGS.includes(state.text(key)) ? state.text(key) : ARTICLES_SIZES[key]];
  };
  return Object.fromEntries(Object.values(GROUPS).flat().map(read));
}

function control(group, [key, label, max]) {
  const onChange = (value) => state.set({ [key]: value });
  if (!max) {
    const options = PADDINGS.map((each) => [each, each]);
    const node = choice(label, options, onChange);
    node.lastChild.ariaLabel = `${group} ${label}`;
    return { key, node, show: node.show };
  }
  const input = numberBox(`${group} ${label}`, { min: LEAST[key] ?? 1, max }, onChange);
  const node = html("label", { class: "control" }, html("span", {}, label), input);
  return { key, node, show: input.show };
}

function bytesText(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes) / 3));
  return `${format(bytes / 1000 ** power)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

/** One image's share of a tensor: its longest axis across, and the others up and back. */
function sidesOf(shape) {
  const sizes = [...shape.slice(1), 1, 1].sort((a, b) => b - a);
  return [sizes[0], sizes[1], product(sizes.slice(2))];
}

function block(sides, scale) {
  const [across, up, deep] = sides.map((side) => Math.max(1, scale * side));
  const back = BLOCK.slant * deep;
  const face = (points, fill) => svg("polygon", { points: points.join(" "), fill });
  return svg(
    "svg",
    { width: BLOCK.width, viewBox: `0 0 ${BLOCK.width} ${up + back + 1}`, "aria-hidden": "true" },
    face([0, back, across, back, across, back + up, 0, back + up], "#5b8fc9"),
    face([0, back, back, 0, across + back, 0, across, back], "#a9c6e6"),
    face([across, back, across + back, 0, across + back, up, across, back + up], "#2f5f99"),
  );
}

function blocks(tensors) {
  const sides = tensors.map(({ shape }) => sidesOf(shape));
  const reach = (axis) => most(sides.map((each) => each[axis] + BLOCK.slant * each[2]));
  const scale = Math.min((BLOCK.width - 2) / reach(0), BLOCK.height / reach(1));
  return tensors.map(({ name, shape, bytes, working, weights }, place) =>
    box(
      "sized",
      html("code", {}, name),
      html("span", { class: "shape", "data-shape": name }, shapeText(shape)),
      html("span", { class: "soft" }, bytesText(bytes)),
      block(sides[place], scale),
      box("working", working, weights && ` Parameters: ${weights[0]} = ${count(weights[1])}.`),
    ),
  );
}

/** The script's constants as they would have to read, each with its line. */
function scriptLines(sizes) {
  const params = (n, filters) =>
    `{"filters": ${filters}, "kernel_size": ${sizes[`kernel${n}`]}, "strides": ${sizes[`stride${n}`]}, ` +
    `"padding": "${sizes[`padding${n}`]}", "activation": tf.nn.relu}`;
  const constants = {
    caps_1_maps: sizes.maps,
    caps_1_dims: sizes.dims1,
    conv1_params: params(1, sizes.filters1),
    conv2_params: params(2, "caps_1_maps * caps_1_dims"),
    caps2_n_caps: sizes.classes,
    caps2_n_dims: sizes.dims2,
    batch_size: sizes.batch,
  };
  const lines = Object.entries(constants).map(
    ([name, value]) => `${name} = ${value}  # line ${network.constantLines[name]}`,
  );
  return [
    html("summary", {}, "The lines of capsnet.py for these sizes"),
    html("pre", { tabindex: 0 }, lines.join("\n")),
    html("p", { class: "soft" }, "In training, the data decides the images' size and the classes."),
  ];
}

function refusal({ impossible, why }) {
  const { line, text } = network.layerSources[impossible];
  return [
    html("h3", {}, `${impossible} cannot be built`),
    paragraph(
      `With valid padding a kernel must fit inside its input, but ${why}. Choose a smaller kernel, same padding or larger images.`,
    ),
    html("p", { class: "soft" }, `capsnet.py stops at line ${line}:`),
    html("pre", { tabindex: 0 }, text),
  ];
}

function totals({ tensors, parameters }, { batch }) {
  const memory = sum(tensors.map(({ bytes }) => bytes));
  return [
    paragraph(
      html("b", {}, `${count(parameters)} parameters`),
      `, which take ${bytesText(4 * parameters)}. With a batch of ${batch}, the tensors below add up to ${bytesText(memory)}.`,
    ),
  ];
}

export default function sizesView() {
  const controls = [];
  const groups = Object.entries(GROUPS).map(([group, members]) => {
    const own = members.map((member) => control(group, member));
    controls.push(...own);
    return box("group", html("b", {}, group), ...own.map(({ node }) => node));
  });
  const usual = Object.fromEntries(Object.keys(ARTICLES_SIZES).map((key) => [key, null]));
  groups.at(-1).append(button("Reset", () => state.go(usual)));
  const summary = html("div", { class: "note", id: "totals" });
  const [lines, list] = [html("details"), html("div")];
  return {
    title: "Change the sizes",
    intro: [
      paragraph(
        "This is the article's graph, whichever network is open. Each block is one image's share " +
          "of a tensor, and all are drawn to one scale. In a layer's parameters, + 1 is the bias.",
      ),
    ],
    controls: groups,
    figures: [box("whole", summary, lines, list)],
    show() {
      const sizes = chosenSizes();
      const graph = graphOf(sizes);
      for (const { key, show } of controls) show(sizes[key]);
      summary.replaceChildren(...(graph.impossible ? refusal(graph) : totals(graph, sizes)));
      lines.replaceChildren(...scriptLines(sizes));
      list.replaceChildren(...(graph.impossible ? [] : blocks(graph.tensors)));
    },
  };
}
