// Tensors from the published models, which onnxruntime-web runs in the browser.

import { network } from "../network.js";
import * as ort from "../runtime/ort.js";
import { Tensor, product, sum } from "../tensor.js";

export { readPicture } from "../image/picture.js";
export const currentVersion = async () => network.version;

const AS_TYPE = {
  float32: (values) => Float32Array.from(values),
  int64: (values) => BigInt64Array.from(values, BigInt),
  bool: (values) => Uint8Array.from(values),
};
const totalBytes = sum(Object.values(network.files));
let loadedBytes = 0;

function showProgress() {
  const [loaded, total] = [loadedBytes, totalBytes].map((bytes) => Math.round(bytes / 1e6));
  document.getElementById("progress").value = loadedBytes / totalBytes;
  document.getElementById("loaded").textContent = `${loaded} of ${total} MB`;
}

/** The version in the address keeps a cache from mixing the files of two networks. */
async function download(path) {
  const response = await fetch(`${path}?${network.version}`);
  if (!response.ok) throw new Error(`its ${path} is missing.`);
  const counted = new TransformStream({
    transform(chunk, onward) {
      loadedBytes += chunk.length;
      showProgress();
      onward.enqueue(chunk);
    },
  });
  const bytes = await new Response(response.body.pipeThrough(counted)).arrayBuffer();
  if (bytes.byteLength !== network.files[path]) {
    throw new Error(`its ${path} is not the file that was published.`);
  }
  return [path, new Uint8Array(bytes)];
}

const files = Object.fromEntries(await Promise.all(Object.keys(network.files).map(download)));
const parts = Object.keys(files).filter((path) => path.startsWith("model/weights-"));
const allWeights = new Uint8Array(await new Blob(parts.map((path) => files[path])).arrayBuffer());
for (const path of parts) delete files[path];
Object.assign(ort.env.wasm, {
  numThreads: 1, // more would need headers that a plain file server does not send
  wasmBinary: files["runtime/ort.wasm"],
  wasmPaths: { mjs: new URL("../runtime/ort-wasm.js", import.meta.url).href },
});

const sessions = {};
function sessionOf(stage) {
  const options = { externalData: [{ path: "weights.bin", data: allWeights }] };
  return (sessions[stage] ??= ort.InferenceSession.create(files[`model/${stage}.onnx`], options));
}
await sessionOf("forward");

export async function weights(name) {
  const shape = network.weights[name];
  const data = new Float32Array(allWeights.buffer, network.offsets[name], product(shape));
  return new Tensor(data, shape);
}

/** A model computes all its outputs, so all are returned. */
export async function run(stage, inputs) {
  const session = await sessionOf(stage);
  const feeds = {};
  for (const name of session.inputNames) {
    const { shape, type } = network.stages[stage].inputs[name];
    feeds[name] = new ort.Tensor(type, AS_TYPE[type](inputs[name]), shape);
  }
  const found = {};
  for (const [name, { data, dims }] of Object.entries(await session.run(feeds))) {
    const values = data instanceof Float32Array ? data : Float32Array.from(data, Number);
    found[name] = new Tensor(values, dims);
  }
  return found;
}
