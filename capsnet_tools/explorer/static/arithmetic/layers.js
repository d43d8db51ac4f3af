// The arithmetic of a convolution and of a dense layer.

import { network } from "../network.js";
import { ALL, dot, most, placeOfMost, range, sum } from "../tensor.js";
import { n, result, step, summed } from "./rows.js";

/** Only the graph knows an activation that an edit has brought in, so `value` stands for it. */
function activated(activation, total, value) {
  if (activation === "linear") return [];
  if (activation === "relu") return [step("ReLU", `max(0, ${n(total)})`, Math.max(0, total))];
  if (activation !== "sigmoid") return [step(activation, `of ${n(total)}`, value)];
  return [step("Sigmoid", `1 / (1 + exp(${n(-total)}))`, 1 / (1 + Math.exp(-total)))];
}

export async function dense({ layer }, [, unit], pass, value) {
  const names = [layer.input, `${layer.scope}/kernel`, `${layer.scope}/bias`];
  const [inputs, kernel, bias] = await pass.get(...names);
  const values = inputs.pick(0, ALL);
  const rows = summed(values, {
    factors: kernel.pick(ALL, unit),
    labelOf: (place) => `input ${place} × its weight`,
    always: [{ label: "the bias", value: bias.at(unit) }],
  });
  if (layer.activation !== "softmax") {
    return { rows: [...rows, ...activated(layer.activation, result(rows), value)] };
  }
  const totals = range(bias.data.length).map((k) => dot(values, kernel.pick(ALL, k)) + bias.at(k));
  const highest = most(totals); // it is taken from all, or exp could overflow
  const logOfSum = highest + Math.log(sum(totals.map((total) => Math.exp(total - highest))));
  const formula = `exp(${n(result(rows))}) / ${n(Math.exp(logOfSum))}`;
  return { rows: [...rows, step("Softmax", formula, Math.exp(result(rows) - logOfSum))] };
}

/** For each input map: what the kernel lies on at one place, the kernel, and their products. */
function windowsAt(layer, inputs, kernel, [row, column], map) {
  const [, height, width, channels] = inputs.shape;
  const top = row * layer.strides[0] - layer.padding[0][0];
  const left = column * layer.strides[1] - layer.padding[1][0];
  const windows = range(channels).map((channel) => {
    const seen = (r, c) =>
      r >= 0 && r < height && c >= 0 && c < width ? inputs.at(0, r, c, channel) : 0;
    const values = range(layer.window[0], top).map((r) =>
      range(layer.window[1], left).map((c) => seen(r, c)),
    );
    const weights = kernel.pick(ALL, ALL, channel, map);
    const products = values.map((line, r) => line.map((value, c) => value * weights[r][c]));
    return { channel, values, weights, products, total: sum(products.flat()) };
  });
  return { top, left, windows, total: sum(windows.map(({ total }) => total)) };
}

function sumOfWindows({ top, left, windows }, always) {
  if (windows.length > 1) {
    const labelOf = (channel) => `the products on input map ${channel}`;
    return summed(
      windows.map(({ total }) => total),
      { labelOf, always, most: 3 },
    );
  }
  const [{ values, weights }] = windows;
  const columns = values[0].length;
  const labelOf = (k) => `row ${top + Math.floor(k / columns)}, column ${left + (k % columns)}`;
  return summed(values.flat(), { factors: weights.flat(), labelOf, always, most: 3 });
}

async function normalised({ scope, normalisedTo }, map, total, pass) {
  const found = await pass.get(...["mean", "variance", "bias"].map((name) => `${scope}/${name}`));
  const [mean, variance, bias] = found.map((each) => each.at(map));
  const spread = Math.sqrt(variance + network.normalisingEpsilon);
  const scaled = ((total - mean) / spread) * normalisedTo;
  const factor = normalisedTo === 1 ? "" : ` × ${normalisedTo}`;
  return [
    step(
      "Less the mean, over the spread",
      `(${n(total)} − (${n(mean)})) / ${n(spread)}${factor}`,
      scaled,
    ),
    step("Plus the bias", n(bias), scaled + bias),
  ];
}

export async function convolution({ layer }, [, row, column, map], pass, value) {
  const names = [layer.input, `${layer.scope}/kernel`, `${layer.scope}/bias`];
  const [inputs, kernel, bias] = await pass.get(...names);
  const places = layer.isPooled
    ? range(4).map((k) => [2 * row + (k >> 1), 2 * column + (k % 2)])
    : [[row, column]];
  const found = places.map((place) => windowsAt(layer, inputs, kernel, place, map));
  const kept = found[placeOfMost(found.map(({ total }) => total))];
  const always = layer.normalisedTo ? [] : [{ label: "the bias", value: bias.at(map) }];
  const rows = sumOfWindows(kept, always);
  if (layer.normalisedTo) rows.push(...(await normalised(layer, map, result(rows), pass)));
  rows.push(...activated(layer.activation, result(rows), value));

  const { top, left, windows } = kept;
  const pictured = windows[placeOfMost(windows.map(({ total }) => Math.abs(total)))];
  const text = [
    `Kernel ${map} lies on rows ${top} to ${top + layer.window[0] - 1} and columns ${left} to ` +
      `${left + layer.window[1] - 1} of ${layer.input}.`,
    layer.padding.flat().some(Boolean) && "Outside it are zeros.",
    layer.isPooled && "Pooling keeps this place's sum, the largest of four.",
    windows.length > 1 && `Shown: input map ${pictured.channel}, which counts most.`,
    "Red is positive, and green negative.",
  ];
  return { text: text.filter(Boolean).join(" "), pictured, rows };
}
