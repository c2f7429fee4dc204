// Buttons and forms that call the API, as their `data-` attributes say.

import { api, root, typed } from "./api.js";

const main = document.querySelector("main");
const failure = document.getElementById("failure");

/** Shows a message above the page, or with none takes it away. */
export function fail(message) {
  failure.textContent = message ?? "";
  failure.hidden = !message;
  if (message) failure.scrollIntoView({ block: "nearest" });
}

/** Gives `{answer}`, or nothing once the refusal has been shown. `then` is a page to go to afterwards. */
export async function send(path, options, then) {
  fail();
  try {
    const answer = await api(path, options);
    if (then) location.assign(root + then);
    return { answer };
  } catch (error) {
    fail(error.message);
  }
}

main.addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-method]");
  const { method, path, then, confirm: question, body } = button?.dataset ?? {};
  if (!method || button.isBusy || (question && !confirm(question))) return;
  button.isBusy = true;
  await send(path, { method, body: body && JSON.parse(body) }, then);
  button.isBusy = false;
});

main.addEventListener("submit", (event) => {
  const { patch, change, extend } = event.target.dataset;
  if (!(patch || change || extend)) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target));
  if (patch) send(patch, { method: "PATCH", body: fields });
  if (change) send(change, { method: "PATCH", body: { params: { [fields.name]: typed(fields.value) } } });
  if (extend) send(extend, { method: "POST", body: { ...fields, steps: Number(fields.steps) } });
});
