// The table of runs. Its menus and its selection are not on the page until there is a run.

import { startColumns } from "./columns.js";
import { startFilters } from "./filters.js";
import { startSelection } from "./selection.js";
import "./search_field.js";

const main = document.querySelector("main");
const openMenus = () => main.querySelectorAll(".menu[open]");
let list;
let refreshers = [];

function update() {
  const found = main.querySelector(".run-list");
  if (found !== list) refreshers = found ? [startFilters, startColumns, startSelection].map((start) => start(found)) : [];
  list = found;
  for (const refresh of refreshers) refresh();
}

document.addEventListener("pointerdown", ({ target }) => {
  for (const menu of openMenus()) menu.open = menu.contains(target);
});
document.addEventListener("focusin", ({ target }) => {
  for (const menu of openMenus()) menu.open = menu.contains(target) || target.contains(menu);
});
document.addEventListener("keydown", ({ key }) => {
  for (const menu of key === "Escape" ? openMenus() : []) {
    menu.open = false;
    menu.firstElementChild.focus();
  }
});
main.addEventListener("patched", update);
update();
