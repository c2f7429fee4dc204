// A live page. The server renders all of its text; on a change this fetches the page again and
// patches in the difference.

import { api, root } from "./api.js";
import { syncCharts, updateCharts } from "./charts.js";
import { followEvents } from "./events.js";
import { morph } from "./morph.js";
import { throttle } from "./throttle.js";

const main = document.querySelector("main");
const failure = document.getElementById("failure");
const onlyRun = main.querySelector("[data-run]")?.dataset.run;
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function decorate() {
  for (const time of main.querySelectorAll("time:not([data-local])")) {
    time.textContent = localTime.format(new Date(time.dateTime));
    time.dataset.local = "";
  }
  syncCharts();
}

const updateText = throttle(async () => {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (!response.ok && response.status !== 404) return;
  morph(main, new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main"));
  decorate();
}, 400);

main.addEventListener("change", (event) => event.target.closest("form[data-auto-submit]")?.requestSubmit());

main.addEventListener("click", async (event) => {
  const { method, path, then, confirm: question, body } = event.target.closest("button[data-method]")?.dataset ?? {};
  if (!method || (question && !confirm(question))) return;
  failure.hidden = true;
  try {
    await api(path, { method, body: body && JSON.parse(body) });
    if (then) location.assign(root + then);
    else updateText();
  } catch (error) {
    failure.textContent = error.message;
    failure.hidden = false;
    failure.scrollIntoView({ block: "nearest" });
  }
});

decorate();
followEvents((run) => {
  if (run && onlyRun && run !== onlyRun) return;
  updateCharts(run);
  updateText();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => updateCharts());
// A log can grow without any event.
setInterval(() => !document.hidden && main.querySelector("[data-poll]") && updateText(), 2000);
