// The view lives in the address, so that reload and Back work.

const listeners = [];
const current = new URLSearchParams(location.search);
let addressTimer;

export const text = (key) => current.get(key);

export function number(key, fallback = null) {
  const value = Number(current.get(key) ?? NaN);
  return Number.isFinite(value) ? value : fallback;
}

/** A list such as "0,,3", in which an empty place is null. */
export function numbers(key, length) {
  const found = (current.get(key) ?? "").split(",").map((each) => (each ? Number(each) : null));
  return found.length === length && !found.some(Number.isNaN) ? found : null;
}

function applied(parameters, changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) parameters.delete(key);
    else parameters.set(key, value);
  }
  return parameters;
}

export const addressWith = (changes) => `?${applied(new URLSearchParams(current), changes)}`;
const writeAddress = () => history.replaceState(null, "", `?${current}`);
const notify = () => listeners.forEach((listener) => listener());

/** A small change, such as a slider's. Browsers limit how often the address may be written. */
export function set(changes) {
  applied(current, changes);
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 100);
  notify();
}

/** A step that Back undoes. */
export function go(changes) {
  writeAddress();
  history.pushState(null, "", `?${applied(current, changes)}`);
  notify();
}

export const subscribe = (listener) => listeners.push(listener);

addEventListener("popstate", () => {
  clearTimeout(addressTimer);
  for (const key of [...current.keys()]) current.delete(key);
  applied(current, Object.fromEntries(new URLSearchParams(location.search)));
  notify();
});
