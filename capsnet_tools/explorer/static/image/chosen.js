// The image that the address describes: an example, a drawing or a picture, moved and overlaid.

import { clearMessage } from "../messages.js";
import { network } from "../network.js";
import * as state from "../state.js";
import { product, range } from "../tensor.js";
import { imageOfStrokes, strokesAsText, strokesFromText } from "./drawing.js";
import { median } from "./ink.js";
import { fromText } from "./text.js";

const [height, width, channels] = network.imageShape;
const reach = Math.round(Math.max(height, width) / 3);
export const MOVES = {
  right: { min: -reach, max: reach, step: 1 },
  down: { min: -reach, max: reach, step: 1 },
  turn: { min: -180, max: 180, step: 1 },
  scale: { min: 0.5, max: 1.5, step: 0.01 },
};
const STILL = { right: 0, down: 0, turn: 0, scale: 1 };
const KEYS = ["example", "drawing", "picture", "second", "label", "label2", ...Object.keys(MOVES)];

/** The changes to the address that leave nothing of the last image. */
export const FRESH = Object.fromEntries(KEYS.map((key) => [key, null]));

let earlier = []; // the images that changeImage has replaced. Back and Forward have their own.
addEventListener("popstate", () => (earlier = []));

export function changeImage(changes) {
  earlier.push(Object.fromEntries(KEYS.map((key) => [key, state.text(key)])));
  clearMessage("picture");
  state.go(changes);
}

export const canUndo = () => Boolean(earlier.length || source().strokes?.length);

/** After a reload, it takes the drawing back stroke by stroke. */
export const undo = () =>
  state.go(earlier.pop() ?? { drawing: strokesAsText(source().strokes.slice(0, -1)) });

const asImage = (bytes) => Float32Array.from(bytes, (byte) => byte / 255);
export const examples = network.examples.map((text) => asImage(fromText(text)));

/** One of {strokes}, {pixels} and {example}. One that was cut short has {isDamaged} too. */
export function source() {
  const example = state.whole("example", 0, examples.length - 1);
  const picture = state.text("picture") ?? (example === null ? network.picture : null);
  if (state.text("drawing") !== null) {
    const strokes = strokesFromText(state.text("drawing"));
    const whole = strokes.filter((stroke) => stroke?.length && stroke.length % 2 === 0);
    return { strokes: whole, isDamaged: whole.length < strokes.length };
  }
  if (picture !== null) {
    const bytes = fromText(picture);
    const fits = bytes?.length === product(network.imageShape);
    return fits ? { pixels: asImage(bytes) } : { strokes: [], isDamaged: true };
  }
  return examples.length
    ? { example: example ?? Math.min(7, examples.length - 1) }
    : { strokes: [] };
}

/** A network for pairs begins with one: its example makes room for a second. */
const showsUsualPair = () => network.readsPairs && "example" in source();

export function moves() {
  const usual = showsUsualPair() ? { ...STILL, right: -2, down: -2 } : STILL;
  const read = ([key, { min, max }]) => [key, state.number(key, min, max, usual[key])];
  return Object.fromEntries(Object.entries(MOVES).map(read));
}

/** The example that is laid over the image, or null. */
export function overlay() {
  if (state.text("second") === "none" || !examples.length) return null;
  const usual = showsUsualPair() ? (source().example + 5) % examples.length : null;
  return state.whole("second", 0, examples.length - 1, usual);
}

const isStill = (move) => Object.keys(STILL).every((key) => move[key] === STILL[key]);
export const isAsDrawn = () => "strokes" in source() && isStill(moves()) && overlay() === null;

function borderColour(image) {
  const isBorder = (pixel) =>
    pixel < width || pixel >= (height - 1) * width || [0, width - 1].includes(pixel % width);
  const border = range(height * width).filter(isBorder);
  return range(channels).map((k) => median(border.map((pixel) => image[pixel * channels + k])));
}

/** About the image's middle. What is uncovered gets the colour of the border. */
function moved(image, move) {
  if (isStill(move)) return image;
  const [cos, sin] = [Math.cos, Math.sin].map((each) => each((move.turn * Math.PI) / 180));
  const [middleRow, middleColumn] = [(height - 1) / 2, (width - 1) / 2];
  const background = borderColour(image);
  return image.map((_, place) => {
    const [pixel, channel] = [Math.floor(place / channels), place % channels];
    const y = (Math.floor(pixel / width) - middleRow - move.down) / move.scale;
    const x = ((pixel % width) - middleColumn - move.right) / move.scale;
    const [row, column] = [middleRow + cos * y - sin * x, middleColumn + cos * x + sin * y];
    let value = 0; // from the four pixels around the place that this one comes from
    for (const r of [Math.floor(row), Math.floor(row) + 1]) {
      for (const c of [Math.floor(column), Math.floor(column) + 1]) {
        const isInside = r >= 0 && r < height && c >= 0 && c < width;
        const near = isInside ? image[(r * width + c) * channels + channel] : background[channel];
        value += near * (1 - Math.abs(row - r)) * (1 - Math.abs(column - c));
      }
    }
    return value;
  });
}

export function chosenImage() {
  const { strokes, pixels, example } = source();
  const image = moved(strokes ? imageOfStrokes(strokes) : (pixels ?? examples[example]), moves());
  if (overlay() === null) return image;
  const second = moved(examples[overlay()], { ...STILL, right: 3, down: 3 });
  const joined = network.background === "light" ? Math.min : (a, b) => Math.min(1, a + b);
  return image.map((value, place) => joined(value, second[place]));
}
