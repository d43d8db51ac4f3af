// Requests to the server, and its messages.

const message = document.getElementById("message");
let messageTimer;

export function showMessage(text) {
  message.textContent = text;
  message.hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), 8000);
}

export async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The server has stopped. Run explore again, and open its new address.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** One request is under way at a time. Of those made meanwhile, only the newest is sent. */
export function channel(path) {
  let waiting = null;
  let isBusy = false;
  return async (body, onAnswer) => {
    waiting = { body, onAnswer };
    if (isBusy) return;
    isBusy = true;
    while (waiting) {
      const sent = waiting;
      waiting = null;
      try {
        const headers = { "Content-Type": "application/json" };
        const answer = await request(path, {
          method: "POST",
          headers,
          body: JSON.stringify(sent.body),
        });
        sent.onAnswer(answer, waiting === null);
      } catch (error) {
        showMessage(error.message);
      }
    }
    isBusy = false;
  };
}
