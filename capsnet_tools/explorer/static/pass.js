// One image's way through the graph. Each tensor is asked of the backend once, when it is needed.

import { classCount, network } from "./network.js";
import { ALL, Tensor, lengthOf, placesByFalling, range } from "./tensor.js";

export const backend = await import(`./backends/${network.backend}.js`);

let kept = {};

/** What is known so far of the current weights. A run that is training brings new ones. */
function known() {
  if (kept.version !== network.version) kept = { version: network.version, weights: {} };
  return kept;
}

async function weights(name) {
  const found = known().weights;
  return (found[name] ??= await backend.weights(name));
}

/** One stage of the graph, on given inputs. */
export class StageRun {
  constructor(stage, inputs) {
    Object.assign(this, { stage, inputs, values: {} });
    for (const [name, { shape }] of Object.entries(network.stages[stage].inputs)) {
      this.values[name] = new Tensor(Float32Array.from(inputs[name]), shape);
    }
  }

  has(name) {
    return name in this.values || name in network.stages[this.stage].outputs;
  }

  async get(...names) {
    const missing = [...new Set(names)].filter((name) => !(name in this.values));
    if (missing.length) {
      Object.assign(this.values, await backend.run(this.stage, this.inputs, missing));
    }
    return names.map((name) => this.values[name]);
  }
}

/** All that follows from an image alone. It is kept while only the labels or the view change. */
async function seen(image) {
  const cache = known();
  if (!cache.last?.image.every((value, place) => value === image[place])) {
    const forward = new StageRun("forward", { X: image });
    const names = ["y_proba", "y_pred", "caps2_output"];
    const [lengths, answer, capsules] = await forward.get(...names);
    // The shortest capsules all tie in y_proba, so the runner-up is found from the capsules.
    const order = placesByFalling(capsules.pick(0, 0, ALL, ALL).map(lengthOf));
    const answers = [...new Set([answer.at(0), ...order])];
    const isTied = lengths.data[answers[0]] === lengths.data[answers[1]];
    const found = { lengths: [...lengths.data], answers, isTied, capsules };
    cache.last = { image, forward, ...found, traces: {} };
  }
  return cache.last;
}

export class Pass {
  /** Where a label is null, the network's own answer stands in. A pair has two labels. */
  static async of(image, givenLabels) {
    const pass = Object.assign(new Pass(), await seen(image));
    const spare = pass.answers.filter((label) => !givenLabels.includes(label));
    pass.labels = givenLabels.map((label) => label ?? spare.shift());
    pass.isBlank = image.every(
      (value, k) => Math.abs(value - image[k % network.imageShape[2]]) < 1e-4,
    );
    pass.losses = pass.lossesWith({});
    return pass;
  }

  lossesWith(otherInputs) {
    return new StageRun("losses", {
      X: this.image,
      caps2_output: this.capsules.data,
      mask_with_labels: [0],
      y: [this.labels[0]],
      T: range(classCount).map((label) => Number(this.labels.includes(label))),
      ...otherInputs,
    });
  }

  /** Named tensors and variables. */
  async get(...names) {
    const runOf = (name) => [this.forward, this.losses].find((run) => run.has(name));
    for (const run of [this.forward, this.losses]) {
      await run.get(...names.filter((name) => runOf(name) === run));
    }
    return Promise.all(names.map((name) => runOf(name)?.values[name] ?? weights(name)));
  }

  /** The routing, carried on beyond the trained rounds. `stage` is rounds or wrong_rounds. */
  async trace(stage) {
    const [capsules] = await this.get("caps1_output");
    this.traces[stage] ??= new StageRun(stage, { caps1_output: capsules.data });
    return this.traces[stage];
  }

  /** What the decoder draws from one class's capsule, moved by `nudges`. */
  async drawingOf(label, nudges = []) {
    const capsules = this.capsules.data.slice();
    const start = this.capsules.offsetOf([0, 0, label]);
    nudges.forEach((nudge, dimension) => (capsules[start + dimension] += nudge));
    const run = this.lossesWith({ caps2_output: capsules, mask_with_labels: [1], y: [label] });
    return (await run.get("decoder_output"))[0].data;
  }
}
