// The pad shows the image, and takes strokes from a mouse or one finger.

import { html } from "../dom.js";
import { network } from "../network.js";
import * as state from "../state.js";
import { imageCanvas } from "./canvas.js";
import { changeImage, isAsDrawn, source } from "./chosen.js";
import { PAD, PEN, paint, strokesAsText } from "./drawing.js";

const LEAST_STEP = 3; // between a stroke's points, which keeps the address short
const NO_OTHER_IMAGE = { example: null, picture: null, label: null, label2: null };
const [height, width] = network.imageShape;
const zoom = Math.ceil(400 / Math.max(height, width));

export function drawingPad() {
  const node = html("canvas", {
    class: "pad",
    width: zoom * width,
    height: zoom * height,
    role: "img",
    "aria-label": "The image. Draw on it, or drop a picture.",
  });
  const context = node.getContext("2d");
  let drawing = null; // while a pointer is down: its id, the earlier strokes and its own

  function showStrokes(strokes) {
    const [paper, ink] = network.background === "light" ? ["white", "black"] : ["black", "white"];
    Object.assign(context, { fillStyle: paper, strokeStyle: ink });
    context.fillRect(0, 0, node.width, node.height);
    const placed = (x, y) => [(x / PAD) * node.width, (y / PAD) * node.height];
    paint(context, strokes, PEN * Math.min(node.width, node.height), placed);
  }

  function pointOf({ clientX, clientY }) {
    const box = node.getBoundingClientRect();
    const fractions = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    return fractions.map((fraction) => Math.round(PAD * Math.min(1, Math.max(0, fraction))));
  }

  function record(change) {
    const strokes = [...drawing.earlier, drawing.stroke];
    showStrokes(strokes);
    change({ drawing: strokesAsText(strokes) });
  }

  node.addEventListener("pointerdown", (event) => {
    if (drawing || event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    drawing = { id: event.pointerId, earlier: source().strokes ?? [], stroke: pointOf(event) };
    const replaced = drawing.earlier.length ? {} : NO_OTHER_IMAGE;
    record((changes) => changeImage({ ...replaced, ...changes }));
  });
  node.addEventListener("pointermove", (event) => {
    if (event.pointerId !== drawing?.id) return;
    const [[x, y], [lastX, lastY]] = [pointOf(event), drawing.stroke.slice(-2)];
    if (Math.hypot(x - lastX, y - lastY) < LEAST_STEP) return;
    drawing.stroke.push(x, y);
    record(state.set);
  });
  node.addEventListener("lostpointercapture", (event) => {
    if (event.pointerId !== drawing?.id) return;
    drawing = null;
    state.set({});
    state.writeAddress();
  });

  return {
    node,
    /** A drawing that is moved or overlaid is shown as the network sees it, between strokes. */
    show(image) {
      if (drawing) return;
      if (isAsDrawn()) return showStrokes(source().strokes);
      context.imageSmoothingEnabled = false;
      context.drawImage(imageCanvas(image), 0, 0, node.width, node.height);
    },
  };
}
