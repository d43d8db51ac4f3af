// The panel in which the image is drawn, dropped, picked and moved, with the network's answer.

import { bars } from "./charts.js";
import { labelChoices } from "./controls.js";
import { box, button, choice, html, slider } from "./dom.js";
import { imageCanvas } from "./image/canvas.js";
import {
  FRESH,
  MOVES,
  canUndo,
  changeImage,
  examples,
  moves,
  overlay,
  source,
  undo,
} from "./image/chosen.js";
import { drawingPad } from "./image/pad.js";
import { asText } from "./image/text.js";
import { clearMessage, showMessage } from "./messages.js";
import { network } from "./network.js";
import { backend } from "./pass.js";
import * as state from "./state.js";

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

const change = (changes) => changeImage({ ...FRESH, ...changes });

async function open(file) {
  try {
    change({ picture: asText(await backend.readPicture(file)) });
  } catch ({ message }) {
    showMessage(`${file.name}: ${message}`, "picture");
  }
}

function answerOf(pass) {
  if (pass.isBlank) return ["The image is blank", "Draw on it"];
  if (pass.isTied) {
    const isUntrained = pass.lengths[pass.answers[0]] < 0.001;
    return ["Its lengths are tied", isUntrained ? "It has learned nothing yet" : "No answer"];
  }
  const named = (labels) => labels.map((label) => network.classes[label]).join(" and ");
  const answers = pass.answers.slice(0, pass.labels.length);
  const isRight = answers.every((label) => pass.labels.includes(label));
  const heading = isRight
    ? "It sees this, and answers"
    : `The label is ${named(pass.labels)}, but it answers`;
  return [heading, named(answers)];
}

function fileChooser() {
  const chooser = html("input", { type: "file", hidden: true });
  chooser.addEventListener("change", async () => {
    if (chooser.files[0]) await open(chooser.files[0]);
    chooser.value = ""; // or the same file could not be chosen again
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    const [file] = event.dataTransfer.files;
    const isFolder = event.dataTransfer.items[0]?.webkitGetAsEntry()?.isDirectory;
    if (isFolder) showMessage("That is a folder. Drop one of its pictures.", "picture");
    else if (file) open(file);
  });
  return chooser;
}

export function inputPanel() {
  const panel = document.getElementById("input");
  const [pad, chooser, labels] = [drawingPad(), fileChooser(), labelChoices()];
  const exampleNames = network.exampleLabels.map((label) => network.classes[label]);
  const exampleButtons = examples.map((image, example) => {
    const node = button(imageCanvas(image), () => change({ example }));
    return Object.assign(node, { ariaLabel: `An example of ${exampleNames[example]}` });
  });
  const sliders = Object.entries(MOVES).map(([key, limits]) => [
    key,
    slider(capitalised(key), limits, (value) => state.set({ [key]: value })),
  ]);
  const movers = sliders.map(([, control]) => control);
  const overlays = [["none", "nothing"], ...exampleNames.entries()];
  const second = choice("Overlay", overlays, (value) => state.set({ second: value }));
  const more = button("More", () => (more.ariaExpanded = panel.classList.toggle("open")));
  more.className = "more";
  const undoButton = button("Undo", undo);
  const [seen, answer, lengths] = [box("seen"), html("div"), html("div", { id: "lengths" })];

  panel.append(
    pad.node,
    box(
      "buttons",
      button("Clear", () => change({ drawing: "" })),
      undoButton,
      button("Picture…", () => chooser.click()),
      more,
      chooser,
    ),
    box("examples", exampleButtons),
    box("answer", seen, answer),
    box("details", lengths, box("moves", movers, examples.length ? second : null, labels.nodes)),
  );

  return {
    show(pass) {
      if (source().isDamaged || state.isCutShort) {
        showMessage("The address was cut short, so its image may not be whole.", "address");
      } else clearMessage("address");
      for (const [key, control] of sliders) control.show(moves()[key]);
      second.show(overlay() ?? "none");
      labels.show(pass);
      undoButton.disabled = !canUndo();
      pad.show(pass.image);
      seen.replaceChildren(imageCanvas(pass.image));
      const answers = pass.isTied ? [] : pass.answers.slice(0, pass.labels.length);
      const [heading, text] = answerOf(pass);
      answer.replaceChildren(
        html("span", { class: "soft" }, heading),
        html("strong", { id: "answer", dir: "auto" }, text),
      );
      lengths.replaceChildren(bars(network.classes, pass.lengths, answers));
      lengths.classList.toggle("unseen", pass.isBlank);
    },
  };
}
