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

const placesAlong = (size, kernel, stride, padding) =>
  Math.ceil((padding === "same" ? size : size - kernel + 1) / stride);

/** The names and shapes after the convolutions, where null is the batch. */
function afterConvolutions(N, { dims1, classes: K, dims2: D }, pixels) {
  const [B, matrices] = [null, [N, K, D, dims1]];
  const [byPair, vectorByPair] = [
    [B, N, K, 1, 1],
    [B, N, K, D, 1],
  ];
  const [byClass, vectorByClass] = [
    [B, 1, K, 1, 1],
    [B, 1, K, D, 1],
  ];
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

/** Returns the tensors and the parameters, or else the layer that is `impossible`, and why. */
export function graphOf(sizes) {
  const shapes = { X: [null, sizes.height, sizes.width, sizes.channels] };
  const weights = [];
  let [, rows, columns, maps] = shapes.X;
  for (const [number, filters] of [
    [1, sizes.filters1],
    [2, sizes.maps * sizes.dims1],
  ]) {
    const [kernel, stride, padding] = ["kernel", "stride", "padding"].map(
      (key) => sizes[key + number],
    );
    const places = [rows, columns].map((size) => placesAlong(size, kernel, stride, padding));
    if (Math.min(...places) < 1) {
      const why = `its ${kernel}×${kernel} kernel is larger than its ${rows}×${columns} input`;
      return { impossible: `conv${number}`, why };
    }
    weights.push((kernel * kernel * maps + 1) * filters);
    [rows, columns, maps] = [...places, filters];
    shapes[`conv${number}`] = [null, rows, columns, maps];
  }
  const pixels = product(shapes.X.slice(1));
  Object.assign(shapes, afterConvolutions(rows * columns * sizes.maps, sizes, pixels));
  const units = [sizes.classes * sizes.dims2, HIDDEN1, HIDDEN2, pixels];
  weights.push(product(shapes.W), ...units.slice(1).map((each, k) => (units[k] + 1) * each));
  const tensors = Object.entries(shapes).map(([name, shape]) => {
    const whole = shape.map((size) => size ?? sizes.batch);
    return { name, shape: whole, bytes: product(whole) * (BYTES[name] ?? 4) };
  });
  return { tensors, parameters: sum(weights) };
}
