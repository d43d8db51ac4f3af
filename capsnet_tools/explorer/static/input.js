// The panel in which the image is drawn, dropped, picked and moved, with the network's answer.

import { bars } from "./charts.js";
import { labelChoices } from "./controls.js";
import { box, button, choice, html, slider } from "./dom.js";
import { imageCanvas } from "./image/canvas.js";
import { FRESH, MOVES, examples, moves, overlay, source } from "./image/chosen.js";
import { drawingPad } from "./image/pad.js";
import { asText } from "./image/text.js";
import { clearMessage, reporting, showMessage } from "./messages.js";
import { network } from "./network.js";
import { backend } from "./pass.js";
import * as state from "./state.js";

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

function change(changes) {
  clearMessage("picture");
  state.go({ ...FRESH, ...changes });
}

const open = (file) =>
  reporting("picture", async () => {
    change({ picture: asText(await backend.readPicture(file)) });
  });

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
  const exampleButtons = examples.map((image, example) =>
    html(
      "button",
      {
        onclick: () => change({ example }),
        "aria-label": `An example of ${exampleNames[example]}`,
      },
      imageCanvas(image),
    ),
  );
  const sliders = Object.entries(MOVES).map(([key, limits]) => [
    key,
    slider(capitalised(key), limits, (value) => state.set({ [key]: value })),
  ]);
  const overlays = [["none", "nothing"], ...exampleNames.entries()];
  const second = choice("Overlay", overlays, (value) => state.set({ second: value }));
  const more = button("More", () => (more.ariaExpanded = panel.classList.toggle("open")));
  more.className = "more";
  const [seen, answer, lengths] = [box("seen"), html("div"), html("div", { id: "lengths" })];

  panel.append(
    pad.node,
    box(
      "buttons",
      button("Clear", () => change({ drawing: "" })),
      button("Open a picture", () => chooser.click()),
      more,
      chooser,
    ),
    box("examples", exampleButtons),
    box("answer", seen, answer),
    box(
      "details",
      lengths,
      box(
        "moves",
        sliders.map(([, control]) => control),
        examples.length ? second : null,
        labels.nodes,
      ),
    ),
  );

  return {
    show(pass) {
      if (source().isDamaged) {
        showMessage("The address was cut short, so a part of its image is lost.", "address");
      } else clearMessage("address");
      for (const [key, control] of sliders) control.show(moves()[key]);
      second.show(overlay() ?? "none");
      labels.show();
      pad.show(pass.image);
      seen.replaceChildren(imageCanvas(pass.image));
      const answers = pass.answers.slice(0, network.readsPairs ? 2 : 1);
      const names = answers.map((label) => network.classes[label]).join(" and ");
      const [heading, text] = pass.isBlank
        ? ["The image is blank", "Draw on it"]
        : ["It sees this, and answers", names];
      answer.replaceChildren(
        html("span", { class: "soft" }, heading),
        html("strong", { id: "answer", dir: "auto" }, text),
      );
      lengths.replaceChildren(bars(network.classes, pass.lengths, answers));
      lengths.classList.toggle("unseen", pass.isBlank);
    },
  };
}
