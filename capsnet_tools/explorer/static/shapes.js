// The shapes of the article's graph at any sizes. A test holds them to the script's build_graph.

import { product, sum } from "./tensor.js";

export const ARTICLES_SIZES = {
  height: 28,
  width: 28,
  channels: 1,
  batch: 50,
  filters1: 256,
  kernel1: 9,
  stride1: 1,
  padding1: "valid",
  maps: 32,
  kernel2: 9,
  stride2: 2,
  padding2: "valid",
  dims1: 8,
  classes: 10,
  dims2: 16,
};
const [HIDDEN1, HIDDEN2] = [512, 1024];
const BYTES = {
  y_proba_argmax: 8,
  y_pred: 8,
  y: 8,
  reconstruction_targets: 8,
  mask_with_labels: 1,
  correct: 1,
};

/** The names and shapes after the convolutions, where null is the batch. */
function afterConvolutions(N, { dims1, classes: K, dims2: D }, pixels) {
  const [B, matrices] = [null, [N, K, D, dims1]];
  const byPair = [B, N, K, 1, 1];
  const byClass = [B, 1, K, 1, 1];
  const [vectorByPair, vectorByClass] = [byPair.with(3, D), byClass.with(3, D)];
  return {
    caps1_raw: [B, N, dims1],
    caps1_output: [B, N, dims1],
    W_init: [1, ...matrices],
    W: [1, ...matrices],
    W_tiled: [B, ...matrices],
    caps1_output_expanded: [B, N, dims1, 1],
    caps1_output_tile: [B, N, 1, dims1, 1],
    caps1_output_tiled: [B, N, K, dims1, 1],
    caps2_predicted: vectorByPair,
    raw_weights: byPair,
    routing_weights: byPair,
    weighted_predictions: vectorByPair,
    weighted_sum: vectorByClass,
    caps2_output_round_1: vectorByClass,
    caps2_output_round_1_tiled: vectorByPair,
    agreement: byPair,
    raw_weights_round_2: byPair,
    routing_weights_round_2: byPair,
    weighted_predictions_round_2: vectorByPair,
    weighted_sum_round_2: vectorByClass,
    caps2_output_round_2: vectorByClass,
    caps2_output: vectorByClass,
    y_proba: [B, 1, K, 1],
    y_proba_argmax: [B, 1, 1],
    y_pred: [B],
    y: [B],
    T: [B, K],
    caps2_output_norm: byClass,
    present_error_raw: byClass,
    absent_error_raw: byClass,
    present_error: [B, K],
    absent_error: [B, K],
    L: [B, K],
    margin_loss: [],
    mask_with_labels: [],
    reconstruction_targets: [B],
    reconstruction_mask: [B, K],
    reconstruction_mask_reshaped: byClass,
    caps2_output_masked: vectorByClass,
    decoder_input: [B, K * D],
    hidden1: [B, HIDDEN1],
    hidden2: [B, HIDDEN2],
    decoder_output: [B, pixels],
    X_flat: [B, pixels],
    squared_difference: [B, pixels],
    reconstruction_loss: [],
    loss: [],
    correct: [B],
    accuracy: [],
  };
}

/** Returns the tensors, each with how it comes about, or else the `impossible` layer and why. */
export function graphOf(sizes) {
  const shapes = { X: [null, sizes.height, sizes.width, sizes.channels] };
  const [weights, workings] = [{}, {}]; // by tensor; a layer's weights are [formula, number]
  let [, rows, columns, maps] = shapes.X;
  const filters = { 1: sizes.filters1, 2: sizes.maps * sizes.dims1 };
  for (const number of [1, 2]) {
    const [kernel, stride, padding] = ["kernel", "stride", "padding"].map(
      (key) => sizes[key + number],
    );
    const [name, lost] = [`conv${number}`, padding === "same" ? 0 : kernel - 1];
    if (Math.min(rows, columns) <= lost) {
      const why = `its ${kernel}×${kernel} kernel is larger than its ${rows}×${columns} input`;
      return { impossible: name, why };
    }
    const places = [rows, columns].map((size) => Math.ceil((size - lost) / stride));
    const fitting = lost ? `${rows} − ${kernel} + 1 = ${rows - lost}` : `all ${rows}`;
    const taken = stride > 1 ? `, and one in every ${stride} leaves ${places[0]}` : "";
    workings[name] = `The kernel fits at ${fitting} rows${taken}.`;
    weights[name] = [
      `(${kernel} × ${kernel} × ${maps} + 1) × ${filters[number]}`,
      (kernel * kernel * maps + 1) * filters[number],
    ];
    [rows, columns, maps] = [...places, filters[number]];
    shapes[name] = [null, rows, columns, maps];
  }
  const pixels = product(shapes.X.slice(1));
  Object.assign(shapes, afterConvolutions(rows * columns * sizes.maps, sizes, pixels));
  workings.caps1_raw = `${rows} × ${columns} places × ${sizes.maps} kinds.`;
  weights.W = [shapes.W.slice(1).join(" × "), product(shapes.W)];
  const dense = ["decoder_input", "hidden1", "hidden2", "decoder_output"];
  dense.slice(1).forEach((name, k) => {
    const [inputs, units] = [shapes[dense[k]][1], shapes[name][1]];
    weights[name] = [`(${inputs} + 1) × ${units}`, (inputs + 1) * units];
  });
  const tensors = Object.entries(shapes).map(([name, shape]) => {
    const whole = shape.map((size) => size ?? sizes.batch);
    const bytes = product(whole) * (BYTES[name] ?? 4);
    return { name, shape: whole, bytes, working: workings[name], weights: weights[name] };
  });
  return { shapes, tensors, parameters: sum(Object.values(weights).map(([, total]) => total)) };
}
