// The whole graph from X to loss, in stages, each of which opens into its tensors.

import { box, count, format, html, paragraph } from "../dom.js";
import { Heatmap } from "../heatmap.js";
import { capsuleCount, link, shapeOf, shapeText, tensorLink } from "../shared.js";

export default function overview(network) {
  const names = network.tensors.map((tensor) => tensor.name);
  const small = (size = 92) => new Heatmap({ size, cell: 29 });
  const maps = {
    image: small(108),
    first: small(),
    last: small(),
    capsules: small(),
    predictions: small(144),
    couplings: small(),
    output: small(144),
    drawing: small(108),
  };
  const [margin, loss] = [html("strong"), html("strong")];
  const hasMaps = network.layers.length > 0;
  const hasTiles = network.views.includes("tiles");
  const hasCouplings = hasTiles || names.includes("couplings");
  const afterW = names[names.indexOf("W") + 1];
  const output = hasTiles ? `caps2_output_round_${network.rounds}` : "caps2_output";
  const stem = [
    hasMaps ? "Convolutions" : "Backbone",
    names[1],
    names[names.indexOf("caps1_raw") - 1],
    hasMaps ? [maps.first.node, maps.last.node] : [],
    hasMaps ? "Kernels find strokes." : "A frozen network describes the image.",
  ];
  // Each stage: its title, its first tensor, the tensor whose shape it shows, its picture and a sentence.
  const stages = [
    ["Image", "X", "X", [maps.image.node], "The pixels go in."],
    ...(network.ownStem ? [] : [stem]),
    [
      "Primary capsules",
      network.ownStem ? names[1] : "caps1_raw",
      "caps1_output",
      [maps.capsules.node],
      network.ownStem
        ? "Your own function makes them. Shown: each one's length."
        : "Values are grouped into vectors. Shown: their mean length at each place.",
    ],
    [
      "Predictions",
      "W_init",
      hasTiles ? "caps2_predicted" : "W",
      [maps.predictions.node],
      "Each capsule guesses at every class. Shown: one capsule's guesses.",
    ],
    [
      "Routing",
      hasTiles ? "raw_weights" : afterW,
      hasTiles ? "routing_weights" : afterW,
      hasCouplings ? [maps.couplings.node] : [],
      (hasTiles ? "Guesses that agree count for more." : `It is done by ${network.routing}.`) +
        (hasCouplings ? " Shown: the strongest couplings." : ""),
    ],
    [
      "Class capsules",
      output,
      output,
      [maps.output.node],
      "A row for each class. The longest is the answer.",
    ],
    [
      "Margin loss",
      "y",
      "margin_loss",
      [margin],
      "The label's capsule should be long, and the others short.",
    ],
    [
      "Decoder",
      "mask_with_labels",
      "decoder_output",
      [maps.drawing.node],
      "The image is drawn again from one capsule.",
    ],
    ["Loss", "X_flat", "loss", [loss], "Both errors together are what training lowers."],
  ];
  const cards = stages.map(([title, first, shown, pictures, sentence], place) => {
    const end = place + 1 < stages.length ? names.indexOf(stages[place + 1][1]) : names.length;
    return html(
      "li",
      {},
      html("h3", {}, `${place + 1}. ${title}`),
      html("div", { class: "shape" }, shapeText(shapeOf(network, shown))),
      box("thumbnail", pictures, html("p", { class: "soft" }, sentence)),
      box(
        "chips",
        names.slice(names.indexOf(first), end).map((name) => tensorLink(name)),
      ),
    );
  });
  const [rows, columns, kinds] = network.grid;
  const questions = [
    ...(hasMaps ? [[`Where does ${rows}×${columns} come from?`, "convolutions"]] : []),
    [`${kinds} capsules, or ${count(capsuleCount(network))}?`, "capsules"],
    ["Why tile?", "tiles"],
    ["Which axis does the softmax take?", "routing"],
  ]
    .filter(([, view]) => network.views.includes(view))
    .map(([text, view]) => link(text, { view }));
  return {
    nodes: [
      html("h2", {}, "From X to loss"),
      paragraph(
        "Draw on the image, and everything follows. Open a tensor for its code and its values.",
      ),
      box("controls", questions),
      html("ol", { class: "stages" }, cards),
    ],
    show(view, result) {
      maps.image.showPicture(result.image);
      if (hasMaps) {
        maps.first.show(view.layers[0], "size");
        maps.last.show(view.layers.at(-1), "size");
      }
      maps.capsules.show(view.capsules, "size");
      maps.predictions.show(view.predictions, "signed");
      if (view.couplings) maps.couplings.show(view.couplings, "coupling");
      maps.output.show(view.classCapsules, "signed");
      maps.drawing.showPicture(view.drawing);
      margin.textContent = format(view.margin_loss);
      loss.textContent = format(view.loss);
    },
  };
}
