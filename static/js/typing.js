// Search fields with `data-as-typed`, which change the address while they are typed in.

import { go } from "./navigation.js";

const PAUSE_MS = 150;
const main = document.querySelector("main");
let timer;
let typedTo;

function search(field) {
  const params = new URLSearchParams(location.search);
  params.delete("offset");
  if (field.value) params.set(field.name, field.value);
  else params.delete(field.name);
  // Back undoes the whole search, and not one letter of it.
  go(params, "form", location.href === typedTo);
  typedTo = field.value ? location.href : undefined;
}

main.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-as-typed]")) return;
  clearTimeout(timer);
  timer = setTimeout(search, PAUSE_MS, target);
});
main.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-as-typed]")) return;
  clearTimeout(timer);
  search(target);
  typedTo = undefined;
}, true);
addEventListener("popstate", () => {
  clearTimeout(timer);
  typedTo = undefined;
});
