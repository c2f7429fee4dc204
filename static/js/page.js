// The entry point of every page with charts. The server renders all of the text. On a live page it sends the HTML again
// after each change, and the difference is patched in.

import { redrawCharts, syncCharts } from "./charts.js";
import { syncFigures } from "./figures.js";
import "./navigation.js";

const main = document.querySelector("main");
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function hydrate() {
  for (const time of main.querySelectorAll("time:not([data-local])")) {
    time.textContent = localTime.format(new Date(time.dateTime));
    time.dataset.local = "";
  }
  syncCharts();
  syncFigures();
}

main.addEventListener("patched", hydrate);
main.addEventListener("click", ({ target }) => {
  const { chartAction, move } = target.dataset;
  if (chartAction) target.closest("figure").querySelector(".chart").dispatchEvent(new CustomEvent(chartAction, { detail: move }));
});
document.addEventListener("themechange", () => {
  redrawCharts();
  syncFigures(true);
});
hydrate();
