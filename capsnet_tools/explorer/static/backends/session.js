// Tensors from the Session of `explore`, which also reads pictures and follows a run's training.

import { fromText } from "../image/text.js";
import { network } from "../network.js";
import { Tensor, product } from "../tensor.js";

async function request(path, parameters = [], body = undefined) {
  const query = new URLSearchParams([["version", network.version], ...parameters]);
  const options = { method: body ? "POST" : "GET", body };
  const response = await fetch(`api/${path}?${query}`, options).catch(() => {
    throw new Error("The server has stopped. Run explore again, and open its new address.");
  });
  if (response.status === 409) throw new Error("The run has changed, and is being loaded again.");
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function weights(name) {
  const response = await request("weights", [["name", name]]);
  return new Tensor(new Float32Array(await response.arrayBuffer()), network.weights[name]);
}

export async function run(stage, inputs, names) {
  const { inputs: order, outputs: shapes } = network.stages[stage];
  const body = new Float32Array(Object.keys(order).flatMap((name) => [...inputs[name]]));
  const asked = names.map((name) => ["name", name]);
  const response = await request(`stages/${stage}`, asked, body);
  const values = new Float32Array(await response.arrayBuffer());
  const found = {};
  let start = 0;
  for (const name of names) {
    const end = start + product(shapes[name]);
    found[name] = new Tensor(values.subarray(start, end), shapes[name]);
    start = end;
  }
  return found;
}

export async function readPicture(file) {
  if (file.size > network.uploadMegabytes * 1e6) {
    throw new Error(`The file is over the limit of ${network.uploadMegabytes} MB`);
  }
  return fromText((await (await request("picture", [], file)).json()).pixels);
}

export const currentVersion = async () => (await (await request("version")).json()).version;
