// One message at a time. It stays until its cause is gone, or until it is clicked.

const message = document.getElementById("message");
let currentCause = null;
message.addEventListener("click", () => (message.hidden = true));

export function showMessage(text, cause = null) {
  message.textContent = text;
  message.hidden = false;
  currentCause = cause;
}

export function clearMessage(...causes) {
  if (causes.includes(currentCause)) message.hidden = true;
}

/** Show the work's error, or else clear the last of its kind. Returns whether it succeeded. */
export async function reporting(cause, work) {
  try {
    await work();
    clearMessage(cause);
    return true;
  } catch (error) {
    showMessage(error.message, cause);
    return false;
  }
}
