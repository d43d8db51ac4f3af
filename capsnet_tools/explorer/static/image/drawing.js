// A drawing is a list of strokes. A stroke is bytes x, y, x, y and so on, across the whole pad.

import { network } from "../network.js";
import { most, range } from "../tensor.js";
import { blankContext, centredByMass, inkOf } from "./canvas.js";
import { asText, fromText } from "./text.js";

export const PAD = 255;
export const PEN = 0.08; // of the pad's side
const DIGIT_PEN = 2.4; // pixels, as in MNIST
const DIGIT_BOX = [20, 20]; // MNIST fits a digit into this width and height
const PAIR_BOX = [28, 22]; // two of its digits, as they overlap

export const strokesAsText = (strokes) => strokes.map(asText).join(".");
export const strokesFromText = (text) => (text ? text.split(".").map(fromText) : []);

/** `placed` takes a point of the pad to one of the canvas. */
export function paint(context, strokes, lineWidth, placed) {
  Object.assign(context, { lineWidth, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const stroke of strokes) {
    const [x, y] = placed(stroke[0], stroke[1]);
    context.moveTo(x - 0.01, y); // so that a tap leaves a dot
    for (const point of range(stroke.length >> 1)) {
      context.lineTo(...placed(stroke[2 * point], stroke[2 * point + 1]));
    }
  }
  context.stroke();
}

function asDigit(strokes, context) {
  const { width, height } = context.canvas;
  const [across, down] = [0, 1].map((axis) => {
    const places = strokes.flatMap((stroke) => [...stroke].filter((_, k) => k % 2 === axis));
    const [low, high] = [-most(places.map((each) => -each)), most(places)];
    return { middle: (low + high) / 2, span: Math.max(high - low, PEN * PAD) };
  });
  const box = network.readsPairs ? PAIR_BOX : DIGIT_BOX;
  const scale = Math.min((box[0] - DIGIT_PEN) / across.span, (box[1] - DIGIT_PEN) / down.span);
  paint(context, strokes, DIGIT_PEN, (x, y) => [
    width / 2 + scale * (x - across.middle),
    height / 2 + scale * (y - down.middle),
  ]);
  return centredByMass(inkOf(context));
}

/** The drawing in the form of the training images. */
export function imageOfStrokes(strokes) {
  const [height, width, channels] = network.imageShape;
  const context = blankContext(width, height);
  if (network.preparation === "digit" && strokes.length) return asDigit(strokes, context);
  const placed = (x, y) => [(x / PAD) * width, (y / PAD) * height];
  paint(context, strokes, PEN * Math.min(width, height), placed);
  const ink = inkOf(context).map((value) => (network.background === "light" ? 1 - value : value));
  return Float32Array.from(range(ink.length * channels), (k) => ink[Math.floor(k / channels)]);
}
