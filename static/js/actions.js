// Buttons and forms that call the API, as their `data-` attributes say.

import { api, root, typed, whole } from "./api.js";
import { isBusy, once, STAYS_BUSY } from "./busy.js";
import { counted } from "./forms.js";

const REPORT_MS = 6000;
const UPDATE_PATIENCE_MS = 1000;
const main = document.querySelector("main");
const failure = document.getElementById("failure");
const report = document.getElementById("report");
let refused, reportTimer;

/** Shows a message above the page, or with none takes it away. */
export function fail(message) {
  refused = undefined;
  failure.textContent = message ?? "";
  failure.hidden = !message;
  if (message) failure.scrollIntoView({ block: "nearest" });
}

/** Says for a few seconds what was done. */
export function announce(message = "") {
  clearTimeout(reportTimer);
  report.textContent = message;
  if (message) reportTimer = setTimeout(announce, REPORT_MS);
}

/** Only the server knows whether the parameter is a whole number, for which `1.000` is ambiguous. */
const valueOf = (text) => (/^\s*[1-9]\d*\.\d{3}\s*$/.test(text) ? text : typed(text));

const nextUpdate = () => new Promise((resolve) => {
  main.addEventListener("patched", resolve, { once: true });
  setTimeout(resolve, UPDATE_PATIENCE_MS);
});

/** `source` is the button or its form. Its `data-then` is a page to go to afterwards, and `data-done` the report. */
function send(source, button, path, options) {
  const { then, done, state } = source.dataset;
  return once(button, async () => {
    fail();
    announce();
    let answer;
    try {
      answer = await api(path, { ...options, state });
    } catch (error) {
      fail(error.message);
      refused = source;
      return;
    }
    if (then) {
      location.assign(root + then);
      return STAYS_BUSY;
    }
    announce(done ?? (answer?.runs?.[0]?.id ? `Queued ${counted(answer.runs.length)}.` : "Done."));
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
  if (change) send(form, button, change, { method: "PATCH", body: { params: { [fields.name]: valueOf(fields.value) } } });
  if (extend) send(form, button, extend, { method: "POST", body: { ...fields, steps: whole(fields.steps) } });
});

main.addEventListener("input", ({ target }) => refused?.contains(target) && fail());
