// Load the page, and say so if it cannot be loaded.

import { showMessage } from "./messages.js";

document.getElementById("loaded").textContent = "";
import("./main.js").catch(({ message }) =>
  showMessage(`The page could not start: ${message.replace(/\.$/, "")}. Try reloading it.`),
);
