// All that the student has chosen or drawn lives in the address, so Back, reload and a copied link
// keep it. It stands after the #, which a browser never sends to a server.

const listeners = [];
let current, addressTimer;
export let isCutShort = false;

/** An address that holds an image begins with its own length, since some programs cut long links. */
function readAddress() {
  current = new URLSearchParams(location.hash.slice(1));
  const promised = Number(current.get("letters"));
  current.delete("letters");
  isCutShort = String(current).length < promised;
}
readAddress();

function asAddress(choices) {
  const hasImage = choices.has("drawing") || choices.has("picture");
  return `#${hasImage ? `letters=${String(choices).length}&` : ""}${choices}`;
}

export const text = (key) => current.get(key);
export const isEmpty = () => current.toString() === "";

/** A number that is out of its range is brought to the nearer end. */
export function number(key, low, high, fallback = null) {
  const value = Number(current.get(key) || NaN);
  return Number.isFinite(value) ? Math.min(high, Math.max(low, value)) : fallback;
}

export function whole(key, low, high, fallback = null) {
  const value = number(key, low, high);
  return value === null ? fallback : Math.round(value);
}

/** A list such as "0,,3", in which an empty place is null. */
export function numbers(key, length) {
  const found = (current.get(key) ?? "").split(",").map((each) => (each ? Number(each) : null));
  const isSound = found.every((each) => each === null || Number.isFinite(each));
  return found.length === length && isSound ? found : null;
}

function changed(changes) {
  const parameters = new URLSearchParams(current);
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) parameters.delete(key);
    else parameters.set(key, value);
  }
  return parameters;
}

export const addressWith = (changes) => asAddress(changed(changes));
const notify = () => listeners.forEach((listener) => listener());

export function writeAddress(method = "replaceState") {
  clearTimeout(addressTimer);
  try {
    history[method](null, "", asAddress(current));
  } catch {
    addressTimer = setTimeout(writeAddress, 2000); // Safari limits the history's size and pace
  }
}

/** A small change, such as a slider's. The address follows once the changes pause. */
export function set(changes) {
  current = changed(changes);
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 100);
  notify();
}

/** A step that Back undoes. */
export function go(changes) {
  writeAddress();
  [current, isCutShort] = [changed(changes), false];
  writeAddress("pushState");
  notify();
}

export const subscribe = (listener) => listeners.push(listener);

addEventListener("popstate", () => {
  clearTimeout(addressTimer);
  readAddress();
  notify();
});
