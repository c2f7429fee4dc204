// A page with charts. The server renders all of its text; on a live page it sends that again after each
// change, and the difference is patched in.

import { api, root, typed } from "./api.js";
import { redrawCharts, syncCharts } from "./charts.js";
import { syncFigures } from "./figures.js";
import { watch } from "./live.js";
import { morph } from "./morph.js";
import { plot } from "./plot.js";
import { profileTraces } from "./traces.js";

const main = document.querySelector("main");
const failure = document.getElementById("failure");
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function decorate() {
  for (const time of main.querySelectorAll("time:not([data-local])")) {
    time.textContent = localTime.format(new Date(time.dateTime));
    time.dataset.local = "";
  }
  syncCharts();
  syncFigures();
}

function drawProfiles() {
  for (const element of main.querySelectorAll("[data-profiles]")) {
    const x = { title: { text: "score", standoff: 4 }, tickformat: "~g" };
    const y = { title: { text: "share of runs above it" }, tickformat: ".0%" };
    plot(element, JSON.parse(element.dataset.profiles).flatMap(profileTraces), { legend: true, x, y });
  }
}

main.addEventListener("change", (event) => event.target.closest("form[data-auto-submit]")?.requestSubmit());

async function send(path, options, then) {
  failure.hidden = true;
  try {
    await api(path, options);
    if (then) location.assign(root + then);
  } catch (error) {
    failure.textContent = error.message;
    failure.hidden = false;
    failure.scrollIntoView({ block: "nearest" });
  }
}

main.addEventListener("click", (event) => {
  const { method, path, then, confirm: question, body } = event.target.closest("button[data-method]")?.dataset ?? {};
  if (method && (!question || confirm(question))) send(path, { method, body: body && JSON.parse(body) }, then);
});

main.addEventListener("submit", (event) => {
  const { patch, change, extend } = event.target.dataset;
  if (!(patch || change || extend)) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target));
  if (patch) send(patch, { method: "PATCH", body: fields });
  if (change) send(change, { method: "PATCH", body: { params: { [fields.name]: typed(fields.value) } } });
  if (extend) send(extend, { method: "POST", body: { steps: Number(fields.steps) } });
});

if ("live" in main.dataset) {
  watch(main, [location.pathname.slice(root.length).replace(/^$/, "/") + location.search], ({ status, body }) => {
    if (status !== 200 && status !== 404) return;
    morph(main, new DOMParser().parseFromString(body, "text/html").querySelector("main"));
    decorate();
  });
}
decorate();
drawProfiles();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  redrawCharts();
  syncFigures(true);
  drawProfiles();
});
