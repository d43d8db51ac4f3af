// Between canvases and images. An image is a Float32Array of [height, width, channels], 0 to 1.

import { network } from "../network.js";
import { range } from "../tensor.js";

export function blankContext(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

/** A browser may read only four pixels for each that it draws, so a large image is halved first. */
export function drawScaled(context, image, left, top, width, height) {
  while (image.width > 2 * width || image.height > 2 * height) {
    const halved = (size, least) => (size > 2 * least ? Math.ceil(size / 2) : size);
    const half = blankContext(halved(image.width, width), halved(image.height, height));
    half.drawImage(image, 0, 0, half.canvas.width, half.canvas.height);
    image = half.canvas;
  }
  context.drawImage(image, left, top, width, height);
}

export const rgbaOf = (context) =>
  context.getImageData(0, 0, context.canvas.width, context.canvas.height).data;

/** How much has been drawn at each pixel of a canvas that began transparent. */
export const inkOf = (context) =>
  Float32Array.from(
    rgbaOf(context).filter((_, place) => place % 4 === 3),
    (alpha) => alpha / 255,
  );

/** Of an image that has neither one channel nor three, the first is shown. */
export function imageCanvas(image, [height, width, channels] = network.imageShape) {
  const pixels = new ImageData(width, height).data.map((_, place) => {
    const [pixel, part] = [Math.floor(place / 4), place % 4];
    return part === 3 ? 255 : 255 * image[pixel * channels + (channels === 3 ? part : 0)];
  });
  const context = blankContext(width, height);
  context.putImageData(new ImageData(pixels, width, height), 0, 0);
  return context.canvas;
}

/** Move the ink of a grey image by whole pixels until its mass is in the middle, as in MNIST. */
export function centredByMass(ink) {
  const [height, width] = network.imageShape;
  let [mass, rows, columns] = [0, 0, 0];
  ink.forEach((value, place) => {
    mass += value;
    rows += value * Math.floor(place / width);
    columns += value * (place % width);
  });
  if (!mass) return ink;
  const down = Math.round(height / 2 - rows / mass);
  const right = Math.round(width / 2 - columns / mass);
  const at = (row, column) =>
    column >= 0 && column < width ? (ink[row * width + column] ?? 0) : 0;
  return Float32Array.from(range(ink.length), (place) =>
    at(Math.floor(place / width) - down, (place % width) - right),
  );
}
