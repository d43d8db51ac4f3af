// One message at a time. It stays until its cause is gone, or until it is clicked.

const message = document.getElementById("message");
let currentCause = null;
message.addEventListener("click", () => (message.hidden = true));

export function showMessage(text, cause = null) {
  message.textContent = text;
  message.hidden = false;
  currentCause = cause;
}

export function clearMessage(cause) {
  if (cause === currentCause) message.hidden = true;
}

/** Do some work, and show its error, or else clear that of the last work of its kind. */
export async function reporting(cause, work) {
  try {
    await work();
    clearMessage(cause);
  } catch (error) {
    showMessage(error.message, cause);
  }
}
