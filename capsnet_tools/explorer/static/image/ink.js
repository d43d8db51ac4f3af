// Find a digit in a photo or a scan, and give it MNIST's form. It is a plainer method than that of
// `predict`, which also removes ruled lines.

import { network } from "../network.js";
import { most, range, sum } from "../tensor.js";
import { blankContext, centredByMass, drawScaled, inkOf } from "./canvas.js";

const FAINTEST_INK = 0.1;
const MARGIN = 0.08; // of each side; a mark that keeps to it is the paper's edge
const CROPPED = 0.7; // of each side, which a digit that is cropped to its ink fills
const FRAME = 0.25; // of the longer side, after which it fills less than that
const BOX = 20; // pixels, into which MNIST fits a digit
const STROKE = 0.11; // a usual stroke of MNIST's, as a fraction of the digit's size

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** At each pixel, the largest value within `reach` of it: first across, and then down. */
function spread(values, width, reach) {
  const along = (source, step, placeOf, size) =>
    source.map((value, pixel) => {
      const place = placeOf(pixel);
      const last = Math.min(reach, size - 1 - place);
      for (let k = -Math.min(reach, place); k <= last; k++) {
        value = Math.max(value, source[pixel + k * step]);
      }
      return value;
    });
  const across = along(values, 1, (pixel) => pixel % width, width);
  return along(across, width, (pixel) => Math.floor(pixel / width), values.length / width);
}

const negative = (values) => values.map((value) => 1 - value);

/** How much darker each pixel is than the paper, which is what is left without narrow marks. */
function darkMarks(grey, width) {
  const reach = Math.ceil(Math.max(width, grey.length / width) / 8);
  const paper = negative(spread(negative(spread(grey, width, reach)), width, reach));
  return grey.map((value, pixel) => paper[pixel] - value);
}

/** Ink may be dark or light. It is narrow, and it stands out from the picture's usual shade. */
function findInk(grey, width) {
  const [dark, light] = [grey, negative(grey)].map((shades) => {
    const [ink, usual] = [darkMarks(shades, width), median(shades)];
    const clear = ink.map((value, pixel) => Math.min(value, Math.max(0, usual - shades[pixel])));
    return { ink, weight: sum(clear.map((value) => value ** 3)) };
  });
  const { ink } = dark.weight >= light.weight ? dark : light;
  const noise = median(ink);
  return ink.map((value) => Math.max(0, value - noise));
}

/** The groups of touching pixels that have more ink than `least`. */
function marksIn(ink, width, least) {
  const isLeft = ink.map((value) => Number(value > least));
  const marks = [];
  for (const start of range(ink.length)) {
    if (!isLeft[start]) continue;
    const mark = [start];
    isLeft[start] = 0;
    for (const pixel of mark) {
      for (const next of [-width, 0, width].flatMap((k) => range(3, pixel + k - 1))) {
        if (!isLeft[next] || Math.abs((next % width) - (pixel % width)) > 1) continue;
        isLeft[next] = 0;
        mark.push(next);
      }
    }
    marks.push(mark);
  }
  return marks;
}

/** The pixels of the writing, without specks and without the paper's edges. */
function writingIn(ink, width) {
  const isCentral = (place, size) => Math.abs((place + 0.5) / size - 0.5) < 0.5 - MARGIN;
  const isInner = (pixel) =>
    isCentral(pixel % width, width) && isCentral(Math.floor(pixel / width), ink.length / width);
  const strongest = most(ink.map((value, pixel) => (isInner(pixel) ? value : 0)));
  if (strongest < FAINTEST_INK) return [];
  const marks = marksIn(ink, width, 0.3 * strongest).filter(
    (mark) => mark.filter(isInner).length > 0.2 * mark.length,
  );
  const masses = marks.map((mark) => sum(mark.map((pixel) => ink[pixel])));
  const largest = most([0, ...masses]);
  return marks.filter((_, place) => masses[place] > 0.1 * largest).flat();
}

function extent(places) {
  const first = -most(places.map((place) => -place));
  return [first, most(places) - first + 1];
}

/** With a border of paper around it, and its new width. */
function framed(grey, width, paper) {
  const height = grey.length / width;
  const border = Math.ceil(FRAME * Math.max(width, height));
  const wider = width + 2 * border;
  const result = new Float32Array(wider * (height + 2 * border)).fill(paper);
  for (const row of range(height)) {
    result.set(grey.subarray(row * width, (row + 1) * width), (row + border) * wider + border);
  }
  return [result, wider];
}

/** `grey` runs from 0 to 1, and is `width` pixels wide. Returns null if it shows no ink. */
export function digitIn(grey, width) {
  const ink = findInk(grey, width);
  const pixels = writingIn(ink, width);
  if (!pixels.length) return null;
  const [top, rows] = extent(pixels.map((pixel) => Math.floor(pixel / width)));
  const [left, columns] = extent(pixels.map((pixel) => pixel % width));
  // Where the writing fills the picture, a stroke along its edge is no edge of the paper.
  if (Math.min(rows / (grey.length / width), columns / width) > CROPPED) {
    const paper = median(grey.filter((_, pixel) => ink[pixel] < FAINTEST_INK));
    return digitIn(...framed(grey, width, paper));
  }

  // A pen's line is widened, or it would fade away at MNIST's size.
  const kept = new Set(pixels);
  const edges = sum(
    pixels.map((p) => [1, -1, width, -width].filter((k) => !kept.has(p + k)).length),
  );
  const missing = STROKE * Math.max(rows, columns) - (2.5 * pixels.length) / edges;
  const reach = Math.max(0, Math.round(missing / 2));
  const [wide, high] = [columns + 2 * reach, rows + 2 * reach];
  const strength = median(pixels.map((pixel) => ink[pixel]));
  const cut = new Float32Array(wide * high);
  for (const pixel of pixels) {
    const [row, column] = [Math.floor(pixel / width) - top + reach, (pixel % width) - left + reach];
    cut[row * wide + column] = ink[pixel] / strength;
  }
  const large = new ImageData(wide, high);
  spread(cut, wide, reach).forEach((value, pixel) => (large.data[4 * pixel + 3] = 255 * value));
  const source = blankContext(wide, high);
  source.putImageData(large, 0, 0);

  const [side, scale] = [network.imageShape[0], BOX / Math.max(wide, high)];
  const small = blankContext(side, side);
  const corner = [wide, high].map((length) => Math.round((side - scale * length) / 2));
  drawScaled(small, source.canvas, ...corner, scale * wide, scale * high);
  const digit = inkOf(small);
  const brightest = most(digit);
  return centredByMass(digit.map((value) => value / brightest));
}
