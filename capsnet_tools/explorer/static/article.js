// Where this network differs from the article's. Each difference names the tensors that show it.

import { counted, format, note } from "./dom.js";
import { capsuleDims, classDims, isTheScripts, layers, network, tensorNamed } from "./network.js";

const agrees = (curve, formula) => curve.every(([x, y]) => Math.abs(y - formula(x)) < 1e-3);
const [mPlus, mMinus, lambda] = network.margins;

export const hasArticlesSquash = network.squashCurve
  ? agrees(network.squashCurve, (length) => length ** 2 / (1 + length ** 2))
  : !network.parts.squash;

export const hasArticlesMargin =
  agrees(network.costCurves.present, (length) => Math.max(0, mPlus - length) ** 2) &&
  agrees(network.costCurves.absent, (length) => lambda * Math.max(0, length - mMinus) ** 2);

const layerText = ({ name, window, strides, padding, activation }) =>
  `${name} has ${tensorNamed(name).shape[3]} kernels of ${window.join("×")}, a stride of ` +
  `${[...new Set(strides)].join(" by ")}, ${padding.flat().some(Boolean) ? "" : "no "}padding and ` +
  (activation === "linear" ? "no activation" : activation);
const ARTICLES_LAYERS = {
  conv1: "conv1 has 256 kernels of 9×9, a stride of 1, no padding and relu",
  conv2: "conv2 has 256 kernels of 9×9, a stride of 2, no padding and relu",
};

function layerDifferences() {
  if (network.parts.primary_capsules) {
    return [
      [["caps1_output"], `The primary capsules come from ${network.parts.primary_capsules}.`],
    ];
  }
  if (network.stem !== "article") {
    const text = `The ${network.stem} stem stands in for the article's conv1 and conv2.`;
    return [[["stem", "features"], text]];
  }
  return layers
    .filter((layer) => layerText(layer) !== ARTICLES_LAYERS[layer.name])
    .map((layer) => {
      const articles = ARTICLES_LAYERS[layer.name] ?? `there is no ${layer.name}`;
      return [[layer.name], `Here ${layerText(layer)}. In the article, ${articles}.`];
    });
}

const activation = tensorNamed("decoder_output")?.layer?.activation ?? "softmax";
const absentLoss = !network.parts.loss && network.trainedParts.loss;

// Whether it differs, the names or families of the tensors, and the words.
const OTHERS = [
  [
    capsuleDims !== 8,
    ["caps1_raw", "caps1_output"],
    `A primary capsule has ${capsuleDims} dimensions, where the article's has 8.`,
  ],
  [
    !hasArticlesSquash,
    ["caps1_output", "caps2_output"],
    "The squash is not the article's: the script was edited, or a part replaces it.",
  ],
  [
    isTheScripts("W_init") && network.initSigma !== 0.01,
    ["W_init"],
    `W began with a standard deviation of ${network.initSigma}, where the article has 0.01.`,
  ],
  [
    network.routing !== "dynamic",
    ["caps2_output"],
    `The routing is ${network.routing}, and not the article's.`,
  ],
  [
    network.routing === "dynamic" && network.rounds !== 2,
    ["routing_weights", "caps2_output"],
    `The routing has ${counted(network.rounds, "round")}, where the article's has 2.`,
  ],
  [
    network.isRoutingEdited,
    [
      "caps2_predicted",
      "raw_weights",
      "routing_weights",
      "weighted_predictions",
      "weighted_sum",
      "agreement",
      "caps2_output",
    ],
    "The script's routing has been edited. The numbers are its own, and the words describe the article's.",
  ],
  [
    classDims !== 16,
    ["W", "caps2_output"],
    `A class capsule has ${classDims} dimensions, where the article's has 16.`,
  ],
  [
    network.margins.join() !== "0.9,0.1,0.5",
    ["present_error_raw", "absent_error_raw", "L"],
    `m_plus, m_minus and lambda_ are ${network.margins.join(", ")}. The article has 0.9, 0.1, 0.5.`,
  ],
  [!hasArticlesMargin, ["L"], "The margin loss is not the article's: the script was edited."],
  [
    network.readsPairs,
    ["T", "X_flat", "reconstruction_loss"],
    "This network reads two classes at once, so T holds two labels. Training compared each " +
      "class's drawing with that digit alone, while this page has only the whole image.",
  ],
  [
    activation !== "softmax",
    ["decoder_output"],
    `The decoder ends in a ${activation}. The article's ends in a softmax, with which it cannot draw.`,
  ],
  [
    network.lossHasDrawing && network.alpha !== 0.0005,
    ["loss", "stock_loss"],
    `The reconstruction loss has a weight of ${format(network.alpha, 4)}, where the article has 0.0005.`,
  ],
  [
    !network.lossHasDrawing,
    ["loss", "decoder_output", "reconstruction_loss"],
    "This network's loss leaves the drawing out, so its decoder learns nothing.",
  ],
  [network.parts.loss, ["loss"], `The loss is ${network.parts.loss}, and not the article's.`],
  [absentLoss, ["loss"], "Training lowered a loss of its own, and not the one on this page."],
];

export const differences = [
  ...layerDifferences(),
  ...OTHERS.filter(([differs]) => differs).map(([, ...difference]) => difference),
].map(([tensors, text]) => ({ tensors, text }));

/** A note of the differences that show in these tensors, or null. */
export function differenceNote(...names) {
  const keys = names.flatMap((name) => [name, tensorNamed(name)?.family]);
  const found = differences.filter(({ tensors }) => tensors.some((each) => keys.includes(each)));
  return found.length ? note(found.map(({ text }) => text).join(" ")) : null;
}
