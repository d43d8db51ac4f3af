// What Python has recorded of the network, and the geometry that follows from it.

const response = await fetch("network.json", { cache: "no-cache" });
if (!response.ok) throw new Error("its network.json is missing.");
export const network = await response.json();

export const tensorNamed = (name) => network.tensors.find((each) => each.name === name);
export const shapeOf = (name) => tensorNamed(name).shape;
export const shapeText = (shape) => shape.map((size) => size ?? "B").join(" × ") || "one number";
export const isTheScripts = (name) => ![undefined, "part"].includes(tensorNamed(name)?.family);

export const [, capsuleCount, capsuleDims] = shapeOf("caps1_output");
export const [, , classCount, classDims] = shapeOf("caps2_output");
export const hasTiles = network.hasOneLayerOfTiles && isTheScripts("caps2_predicted");
export const inRound = (name, round) => (round > 1 ? `${name}_round_${round}` : name);

/** The convolutions from X to the capsules. None, unless each reads the last as it is. */
function layersToCapsules() {
  const layers = [];
  let name = isTheScripts("caps1_raw") ? tensorNamed("caps1_raw").copyOf?.name : undefined;
  while (tensorNamed(name)?.layer?.strides.length) {
    layers.unshift({ name, ...tensorNamed(name).layer });
    name = layers[0].input;
  }
  return name === "X" ? layers : [];
}
export const layers = layersToCapsules();

/** The rectangle of a layer's input that a rectangle of its output is computed from. */
export function windowBefore({ window, strides, padding, isPooled }, area) {
  const [top, left, rows, columns] = area.map((each) => (isPooled ? 2 * each : each));
  return [
    top * strides[0] - padding[0][0],
    left * strides[1] - padding[1][0],
    (rows - 1) * strides[0] + window[0],
    (columns - 1) * strides[1] + window[1],
  ];
}

/** The part of a rectangle that lies within a tensor of maps, and not in its padding. */
export function within(name, [top, left, rows, columns]) {
  const [, height, width] = shapeOf(name);
  const [firstRow, firstColumn] = [Math.max(0, top), Math.max(0, left)];
  const [endRow, endColumn] = [Math.min(height, top + rows), Math.min(width, left + columns)];
  return [firstRow, firstColumn, endRow - firstRow, endColumn - firstColumn];
}

/** A primary capsule's row, column and kind. */
export function placeOf(capsule) {
  const [, columns, kinds] = network.grid;
  const place = Math.floor(capsule / kinds);
  return [Math.floor(place / columns), place % columns, capsule % kinds];
}

/** From a value for each primary capsule to rows and columns of `summary(a place's values)`. */
export function byPlace(values, summary) {
  const [rows, columns, kinds] = network.grid;
  const at = (place) => summary(values.slice(place * kinds, (place + 1) * kinds));
  return Array.from({ length: rows }, (_, row) =>
    Array.from({ length: columns }, (_, column) => at(row * columns + column)),
  );
}

/** The pixels that a primary capsule is computed from. */
export function pixelsOf(capsule) {
  const place = [...placeOf(capsule).slice(0, 2), 1, 1];
  return layers.reduceRight((area, layer) => within(layer.input, windowBefore(layer, area)), place);
}
