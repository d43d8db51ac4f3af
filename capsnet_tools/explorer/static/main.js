// Joins the address, the input panel, the tour and the current view.

import { OUT_OF_TOUR, chosenLabels, link } from "./controls.js";
import { box, counted, html, narrowScreen, note, paragraph } from "./dom.js";
import { chosenImage } from "./image/chosen.js";
import { inputPanel } from "./input.js";
import { clearMessage, reporting } from "./messages.js";
import { network } from "./network.js";
import { Pass, backend } from "./pass.js";
import * as state from "./state.js";
import { tourPanel } from "./tour.js";
import capsules from "./views/capsules.js";
import convolutions from "./views/convolutions.js";
import decoder from "./views/decoder.js";
import loss from "./views/loss.js";
import overview from "./views/overview.js";
import prediction from "./views/prediction.js";
import routing from "./views/routing.js";
import sizes from "./views/sizes.js";
import squash from "./views/squash.js";
import tensor from "./views/tensor.js";
import tiles from "./views/tiles.js";
import toy from "./views/toy.js";

// A view builds its nodes once: a title, an intro, notes, controls, the figures that they change,
// and more. Then `show` draws each image's pass. One that does not fit the network gives `whyNot`.
const VIEWS = {
  overview,
  tensor,
  convolutions,
  capsules,
  squash,
  tiles,
  prediction,
  routing,
  toy,
  loss,
  decoder,
  sizes,
};
const POLL_MILLISECONDS = 5000;

const main = document.getElementById("view");
const [input, tour] = [inputPanel(), tourPanel()];
const blankNote = box(
  "notes",
  note("The image is blank. The graph gives numbers, but they mean nothing."),
);
const tabs = Object.keys(VIEWS).map((view) => {
  const name = view === "tensor" ? "Tensors" : view[0].toUpperCase() + view.slice(1);
  const tab = link(name, { view, ...OUT_OF_TOUR });
  tab.dataset.view = view;
  return tab;
});
document.getElementById("tabs").append(tour.tab, ...tabs);
const pinned = box("controls");
// So that whatever gets the focus is scrolled clear of them.
new ResizeObserver(() => (main.style.scrollPaddingTop = `${pinned.offsetHeight}px`)).observe(
  pinned,
);
let current = null;

function build(name) {
  const unknown = { title: "No such view", whyNot: `The page has no view called ${name}.` };
  const view = Object.hasOwn(VIEWS, name) ? VIEWS[name]() : unknown;
  if (!view.whyNot) return view;
  const onward = link("The overview lists this network's tensors.", { view: "overview" });
  return { title: view.title, figures: [paragraph(view.whyNot, " ", onward)] };
}

function open(name, key) {
  const hadFocus = main.contains(document.activeElement);
  const focusedLabel = document.activeElement.ariaLabel;
  const { title, intro = [], notes = [], controls = [], figures, more = [], show } = build(name);
  current = { key, show };
  pinned.replaceChildren(...controls.flat(2).filter(Boolean));
  main.replaceChildren(
    html("h2", {}, title),
    box("intro", intro),
    pinned,
    blankNote,
    box("figures", figures),
    box("notes", notes),
    box("more", more),
  );
  main.dataset.view = name;
  main.scrollTop = 0;
  const same = [...main.querySelectorAll("select")].find((each) => each.ariaLabel === focusedLabel);
  if (hadFocus) (same ?? main).focus({ preventScroll: true });
}

async function show() {
  const isTouring = tour.show();
  const name = state.text("view") ?? "overview";
  const key = [
    name,
    state.text("tensor"),
    state.text("card"),
    state.text("depth"),
    narrowScreen.matches,
  ].join();
  const pass = await Pass.of(chosenImage(), chosenLabels());
  input.show(pass);
  if (key !== current?.key) {
    clearMessage("number");
    open(name, key);
    const tab = isTouring ? tour.tab : tabs.find((each) => each.dataset.view === name);
    for (const each of [tour.tab, ...tabs]) each.ariaCurrent = each === tab ? "page" : null;
    tab?.scrollIntoView({ block: "nearest", inline: "center" });
  }
  blankNote.hidden = !pass.isBlank || !current.show?.length; // some views take no pass
  await current.show?.(pass);
}

let [isBusy, isStale, isShown] = [false, false, true];

/** One update is under way at a time. The changes made meanwhile are shown together by the next. */
async function update() {
  isStale = true;
  if (isBusy) return;
  [isBusy, main.ariaBusy] = [true, "true"];
  while (isStale) {
    await new Promise((resume) => setTimeout(resume)); // the pad is painted before the model runs
    isStale = false;
    isShown = await reporting("view", show);
  }
  [isBusy, main.ariaBusy] = [false, "false"];
}

function showName() {
  const age = network.step === null ? "" : `, after ${counted(network.step, "step")}`;
  document.getElementById("network").textContent = network.name + age;
}

/** Newer weights, or a server that is back, are shown in place. Another network needs a reload. */
async function followTraining() {
  if ((await backend.currentVersion()) === network.version) return isShown || update();
  const newer = await (await fetch("network.json")).json();
  Object.assign(network, { version: newer.version, step: newer.step });
  if (JSON.stringify(newer) !== JSON.stringify(network)) {
    state.writeAddress();
    return location.reload();
  }
  showName();
  await update();
}

showName();
state.subscribe(update);
narrowScreen.addEventListener("change", update);
update();
(function poll() {
  setTimeout(() => reporting("training", followTraining).then(poll), POLL_MILLISECONDS);
})();
