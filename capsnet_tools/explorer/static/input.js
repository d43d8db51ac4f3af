// The panel in which the image is drawn, dropped, picked and moved, with the network's answer.

import { request, showMessage } from "./api.js";
import { bars } from "./charts.js";
import { box, button, choice, html, slider } from "./dom.js";
import { Heatmap, pictureCanvas } from "./heatmap.js";
import * as state from "./state.js";

const PAD_SIDE = 112; // as the server expects a drawing
const PEN = 9;
const MOVES = { right: 0, down: 0, turn: 0, scale: 1 };
const UNMOVED = Object.fromEntries(Object.keys(MOVES).map((key) => [key, null]));

// A drawing or a picture is too long for the address, and so is kept for this tab.
const stored = (key) => sessionStorage.getItem(key);

export function inputPanel(network) {
  const sheet = html("canvas", { width: PAD_SIDE, height: PAD_SIDE });
  const pen = sheet.getContext("2d", { willReadFrequently: true });
  const pad = html("canvas", {
    class: "pad",
    role: "img",
    "aria-label": "The image. Draw on it, or drop a picture.",
  });
  const usualExample = Math.min(7, network.examples.length - 1);
  const usualSecond = network.readsPairs && network.examples.length ? "2" : "none";
  if (network.picture && !state.text("source")) sessionStorage.setItem("picture", network.picture);
  const source = () => state.text("source") ?? (network.picture ? "picture" : "example");
  const second = () => state.text("second") ?? usualSecond;
  const moveOf = (key) =>
    state.number(key, network.readsPairs && ["right", "down"].includes(key) ? -2 : MOVES[key]);

  function showOnPad(canvas) {
    Object.assign(pad, { width: canvas.width, height: canvas.height });
    pad.classList.toggle("drawn", canvas === sheet);
    pad.getContext("2d").drawImage(canvas, 0, 0);
  }

  function sendDrawing() {
    const ink = pen
      .getImageData(0, 0, PAD_SIDE, PAD_SIDE)
      .data.filter((_, place) => place % 4 === 3);
    sessionStorage.setItem("drawing", btoa(String.fromCharCode(...ink)));
    showOnPad(sheet);
    state.set({ source: "drawing" });
  }

  function restoreDrawing() {
    const pixels = new ImageData(PAD_SIDE, PAD_SIDE);
    [...atob(stored("drawing") ?? "")].forEach((ink, place) =>
      pixels.data.set([255, 255, 255, ink.charCodeAt(0)], 4 * place),
    );
    pen.putImageData(pixels, 0, 0);
  }

  function clear() {
    pen.clearRect(0, 0, PAD_SIDE, PAD_SIDE);
    sendDrawing();
    state.set({ label: null, ...UNMOVED });
  }

  let last = null;
  function drawTo(event) {
    const { left, top, width, height } = pad.getBoundingClientRect();
    const point = [
      ((event.clientX - left) / width) * PAD_SIDE,
      ((event.clientY - top) / height) * PAD_SIDE,
    ];
    Object.assign(pen, { strokeStyle: "white", lineWidth: PEN, lineCap: "round" });
    pen.beginPath();
    pen.moveTo(...(last ?? [point[0] - 0.01, point[1]]));
    pen.lineTo(...point);
    pen.stroke();
    last = point;
    sendDrawing();
  }
  pad.addEventListener("pointerdown", (event) => {
    pad.setPointerCapture(event.pointerId);
    if (source() !== "drawing") clear();
    drawTo(event);
  });
  pad.addEventListener("pointermove", (event) => last && drawTo(event));
  pad.addEventListener("lostpointercapture", () => (last = null));

  async function upload(file) {
    try {
      if (file.size > network.uploadMegabytes * 1e6) {
        throw new Error(`The file is over the limit of ${network.uploadMegabytes} MB`);
      }
      sessionStorage.setItem(
        "picture",
        (await request("picture", { method: "POST", body: file })).pixels,
      );
      state.go({ source: "picture", label: null, ...UNMOVED });
    } catch (error) {
      showMessage(error.message);
    }
  }
  const chooser = html("input", {
    type: "file",
    hidden: true,
    onchange: () => chooser.files[0] && upload(chooser.files[0]),
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    if (event.dataTransfer.files[0]) upload(event.dataTransfer.files[0]);
  });

  const exampleNames = network.exampleLabels.map((label) => network.classes[label]);
  const examples = network.examples.map((picture, example) => {
    const onclick = () => state.go({ source: "example", example, label: null });
    return html(
      "button",
      { onclick, "aria-label": `An example of ${exampleNames[example]}` },
      pictureCanvas(picture),
    );
  });
  const reach = Math.round(Math.max(...network.imageShape.slice(0, 2)) / 3);
  const moves = {
    right: slider("Right", { min: -reach, max: reach }, (right) => state.set({ right })),
    down: slider("Down", { min: -reach, max: reach }, (down) => state.set({ down })),
    turn: slider("Turn", { min: -180, max: 180, step: 5, unit: "°" }, (turn) =>
      state.set({ turn }),
    ),
    scale: slider("Scale", { min: 0.5, max: 1.5, step: 0.05 }, (scale) => state.set({ scale })),
  };
  const overlays = [
    ["none", "nothing"],
    ...exampleNames.slice(0, network.classes.length).entries(),
  ];
  const overlay = choice("Overlay", overlays, (value) => state.set({ second: value }));
  const label = choice(
    "Label",
    [["", "the network's answer"], ...network.classes.entries()],
    (value) => state.set({ label: value }),
  );
  const seen = new Heatmap({ size: 52 });
  const answer = html("strong", { id: "answer", dir: "auto" });
  const lengths = html("div", { id: "lengths" });

  restoreDrawing();
  document.getElementById("input").append(
    html(
      "div",
      {},
      pad,
      box(
        "controls",
        button("Clear", clear),
        button("Open a picture", () => chooser.click()),
        chooser,
      ),
      box("examples", examples),
    ),
    html(
      "div",
      {},
      box(
        "answer",
        seen.node,
        html("div", {}, html("span", { class: "soft" }, "It sees this, and answers"), answer),
      ),
      lengths,
      box("controls", Object.values(moves), overlay, label),
    ),
  );

  return {
    asked() {
      const input = Object.fromEntries(Object.keys(MOVES).map((key) => [key, moveOf(key)]));
      if (source() === "drawing" && stored("drawing")) input.drawing = stored("drawing");
      else if (source() === "picture" && stored("picture")) input.pixels = stored("picture");
      else input.example = state.number("example", usualExample);
      if (second() !== "none") input.second = Number(second());
      for (const [key, control] of Object.entries(moves)) control.show(input[key]);
      overlay.show(second());
      label.show(state.text("label"));
      return { input, label: state.number("label") };
    },
    show(result) {
      seen.showPicture(result.image);
      showOnPad(source() === "drawing" ? sheet : seen.image);
      answer.textContent = network.classes[result.answer];
      lengths.replaceChildren(bars(network.classes, result.lengths, result.answer));
    },
  };
}
