// Joins the address, the input panel and the current view.

import { channel, request, showMessage } from "./api.js";
import { count } from "./dom.js";
import { inputPanel } from "./input.js";
import { link } from "./shared.js";
import * as state from "./state.js";
import capsules from "./views/capsules.js";
import convolutions from "./views/convolutions.js";
import decoder from "./views/decoder.js";
import loss from "./views/loss.js";
import overview from "./views/overview.js";
import prediction from "./views/prediction.js";
import routing from "./views/routing.js";
import squash from "./views/squash.js";
import tensor from "./views/tensor.js";
import tiles from "./views/tiles.js";
import toy from "./views/toy.js";

// A view builds its nodes once. Then `asked` says what it needs, and `show` draws the answer.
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
};
const POLL_MILLISECONDS = 5000;

const network = await request("network");
const input = inputPanel(network);
const main = document.getElementById("view");
const askView = channel("view");
let current = null;

function open(name, key) {
  const hadFocus = main.contains(document.activeElement);
  current = { key, ...VIEWS[name](network, input) };
  main.replaceChildren(...current.nodes);
  if (hadFocus) main.focus();
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
}

function update() {
  const name = network.views.includes(state.text("view")) ? state.text("view") : "overview";
  const key = `${name} ${state.text("tensor")}`;
  if (key !== current?.key) open(name, key);
  const view = current;
  const chosen = ["capsule", "class"].filter((each) => state.number(each) !== null);
  const shared = Object.fromEntries(chosen.map((each) => [each, state.number(each)]));
  main.ariaBusy = "true";
  askView({ ...input.asked(), ...shared, ...view.asked?.(), view: name }, (result, isNewest) => {
    input.show(result);
    if (view === current) view.show(result.view, result);
    if (isNewest) main.ariaBusy = "false";
  });
}

let step;
async function followTraining() {
  const weights = await request("weights");
  const age = weights.step === null ? "" : `, after ${count(weights.step)} steps`;
  document.getElementById("network").textContent = network.name + age;
  if (step !== undefined && step !== weights.step) update();
  step = weights.step;
}

const tabs = network.views.map((view) => {
  const tab = link(view === "tensor" ? "Tensors" : view[0].toUpperCase() + view.slice(1), { view });
  tab.dataset.view = view;
  return tab;
});
document.getElementById("tabs").append(...tabs);
state.subscribe(update);
update();
await followTraining();
setInterval(() => followTraining().catch((error) => showMessage(error.message)), POLL_MILLISECONDS);
