// Read a picture in the browser, for the published page. It is sent nowhere.

import { network } from "../network.js";
import { mean, range } from "../tensor.js";
import { blankContext, drawScaled, rgbaOf } from "./canvas.js";
import { digitIn, median } from "./ink.js";

const WORKING_SIDE = 160; // a digit is looked for at this size
const luma = ([red, green, blue]) => 0.299 * red + 0.587 * green + 0.114 * blue;

function coloursOf(context) {
  const rgba = rgbaOf(context);
  return range(rgba.length / 4).map((pixel) => [...rgba.subarray(4 * pixel, 4 * pixel + 4)]);
}

/** Laid on white, or on black if all that it shows would vanish on white. */
function opaque(bitmap, width, height) {
  const context = blankContext(width, height);
  drawScaled(context, bitmap, 0, 0, width, height);
  const shown = coloursOf(context).filter((colour) => colour[3] > 127);
  const isWhite = mean(shown.map((colour) => Number(luma(colour) >= 200))) > 0.9;
  context.globalCompositeOperation = "destination-over";
  context.fillStyle = isWhite ? "black" : "white";
  context.fillRect(0, 0, width, height);
  return context;
}

function reduced(bitmap, side) {
  const scale = Math.min(1, side / Math.max(bitmap.width, bitmap.height));
  const sides = [bitmap.width, bitmap.height].map((each) => Math.ceil(scale * each));
  return opaque(bitmap, ...sides);
}

function asDigit(bitmap) {
  const context = reduced(bitmap, WORKING_SIDE);
  const grey = Float32Array.from(coloursOf(context), (colour) => luma(colour) / 255);
  const digit = digitIn(grey, context.canvas.width);
  if (!digit) throw new Error("The file shows no digit");
  return digit.map((value) => 255 * value);
}

/** The picture's middle. A long picture is also padded, with its mean colour. */
function cropped(bitmap, width, height) {
  const source = reduced(bitmap, 2 * Math.max(width, height));
  const colours = coloursOf(source);
  const context = blankContext(width, height);
  context.fillStyle = `rgb(${range(3).map((k) => mean(colours.map((colour) => colour[k])))})`;
  context.fillRect(0, 0, width, height);
  const scales = [width / bitmap.width, height / bitmap.height];
  const scale = Math.min(Math.max(...scales), Math.min(...scales) / network.leastKept);
  const [wide, high] = [scale * bitmap.width, scale * bitmap.height];
  drawScaled(context, source.canvas, (width - wide) / 2, (height - high) / 2, wide, high);
  return context;
}

/** Whether it is grey, on a plain background of a kind that the network has never seen. */
function needsNegative(values, channels) {
  const usual = median(values);
  const isOther = { dark: usual > 128, light: usual < 64 }[network.background];
  const isGrey = values.every((value, place) => value === values[place - (place % channels)]);
  const isPlain = mean(values.map((value) => Number(Math.abs(value - usual) < 26))) > 0.6;
  return isOther && isGrey && isPlain && network.stem !== "pretrained";
}

function asPicture(bitmap) {
  const [height, width, channels] = network.imageShape;
  if (channels !== 1 && channels !== 3) {
    throw new Error(`This network takes ${channels} channels, and pictures have 1 or 3`);
  }
  const fitted = (network.preparation === "crop" ? cropped : opaque)(bitmap, width, height);
  const values = coloursOf(fitted).flatMap((each) =>
    channels === 3 ? each.slice(0, 3) : luma(each),
  );
  return needsNegative(values, channels) ? values.map((value) => 255 - value) : values;
}

/** Bytes of the network's shape. */
export async function readPicture(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("This browser cannot read it. It may be too large, or no PNG or JPEG.");
  });
  const prepare = network.preparation === "digit" ? asDigit : asPicture;
  return Uint8ClampedArray.from(prepare(bitmap));
}
