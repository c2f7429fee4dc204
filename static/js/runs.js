// The table of runs. Its menus and its selection are not on the page until there is a run.

import { startColumns } from "./columns.js";
import { startFilters } from "./filters.js";
import { startSelection } from "./selection.js";
import "./search_field.js";

const main = document.querySelector("main");
let list;
let refreshers = [];

function update() {
  const found = main.querySelector(".run-list");
  if (found !== list) refreshers = found ? [startFilters, startColumns, startSelection].map((start) => start(found)) : [];
  list = found;
  for (const refresh of refreshers) refresh();
}

main.addEventListener("patched", update);
update();
