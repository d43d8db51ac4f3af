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
  // Each stage: its title, its first tensor, the tensor whose shape it shows, its picture and a sentence.
  const stages = [
    ["Image", "X", "X", [maps.image.node], "The pixels go in."],
    [
      hasMaps ? "Convolutions" : "Backbone",
      names[1],
      names[names.indexOf("caps1_raw") - 1],
      hasMaps ? [maps.first.node, maps.last.node] : [],
      hasMaps ? "Kernels find strokes." : "A frozen network describes the image.",
    ],
    [
      "Primary capsules",
      "caps1_raw",
      "caps1_output",
      [maps.capsules.node],
      "Values are grouped into vectors. Shown: their mean length at each place.",
    ],
    [
      "Predictions",
      "W_init",
      "caps2_predicted",
      [maps.predictions.node],
      "Each capsule guesses at every class. Shown: one capsule's guesses.",
    ],
    [
      "Routing",
      "raw_weights",
      "routing_weights",
      [maps.couplings.node],
      "Guesses that agree count for more. Shown: the strongest couplings.",
    ],
    [
      "Class capsules",
      `caps2_output_round_${network.rounds}`,
      `caps2_output_round_${network.rounds}`,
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
    hasMaps ? link(`Where does ${rows}×${columns} come from?`, { view: "convolutions" }) : null,
    link(`${kinds} capsules, or ${count(capsuleCount(network))}?`, { view: "capsules" }),
    link("Why tile?", { view: "tiles" }),
    link("Which axis does the softmax take?", { view: "routing" }),
  ];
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
      maps.couplings.show(view.couplings, "coupling");
      maps.output.show(view.classCapsules, "signed");
      maps.drawing.showPicture(view.drawing);
      margin.textContent = format(view.margin_loss);
      loss.textContent = format(view.loss);
    },
  };
}
