// Sends the API requests of buttons and forms. Their `data-` attributes give the method, path and body.

import { api, parseInteger, parseValue, root } from "./api.js";
import { isBusy, STAYS_BUSY, whileBusy } from "./busy.js";
import { pluralize } from "./forms.js";

const TOAST_MS = 6000;
const UPDATE_TIMEOUT_MS = 1000;
const main = document.querySelector("main");
const errorBanner = document.getElementById("failure");
const toast = document.getElementById("report");
let failedSource, toastTimer;

/** Shows an error above the page. With no message, hides the error. */
export function showError(message) {
  failedSource = undefined;
  errorBanner.textContent = message ?? "";
  errorBanner.hidden = !message;
  if (message) errorBanner.scrollIntoView({ block: "nearest" });
}

/** Shows a success message for a few seconds. */
export function showToast(message = "") {
  clearTimeout(toastTimer);
  toast.textContent = message;
  if (message) toastTimer = setTimeout(showToast, TOAST_MS);
}

/**
 * Parses a parameter's value. `1.000` stays text: it is ambiguous for an integer, and only the server knows the type.
 */
const parseParameter = (text) => (/^\s*[1-9]\d*\.\d{3}\s*$/.test(text) ? text : parseValue(text));

const nextUpdate = () => new Promise((resolve) => {
  main.addEventListener("patched", resolve, { once: true });
  setTimeout(resolve, UPDATE_TIMEOUT_MS);
});

/**
 * Sends the request of `source`, a button or its form. Afterwards it opens the page in `data-then`, or else shows the
 * message in `data-done`.
 */
function send(source, button, path, options) {
  const { then, done, state } = source.dataset;
  return whileBusy(button, async () => {
    showError();
    showToast();
    let answer;
    try {
      answer = await api(path, { ...options, state });
    } catch (error) {
      showError(error.message);
      failedSource = source;
      return;
    }
    if (then) {
      location.assign(root + then);
      return STAYS_BUSY;
    }
    showToast(done ?? (answer?.runs?.[0]?.id ? `Queued ${pluralize(answer.runs.length)}.` : "Done."));
    await nextUpdate();
  });
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-method]");
  const { method, path, confirm: question, body } = button?.dataset ?? {};
  if (!method || isBusy(button) || (question && !confirm(question))) return;
  send(button, button, path, { method, body: body && JSON.parse(body) });
});

main.addEventListener("submit", (event) => {
  const form = event.target;
  const { patch, change, extend } = form.dataset;
  if (!(patch || change || extend)) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(form));
  const button = form.querySelector("button");
  if (patch) send(form, button, patch, { method: "PATCH", body: fields });
  if (change) send(form, button, change, { method: "PATCH", body: { params: { [fields.name]: parseParameter(fields.value) } } });
  if (extend) send(form, button, extend, { method: "POST", body: { ...fields, steps: parseInteger(fields.steps) } });
});

main.addEventListener("input", ({ target }) => failedSource?.contains(target) && showError());
