// Search fields with `data-as-typed`, which update the URL as the user types.

import { navigate } from "./navigation.js";

const DEBOUNCE_MS = 150;
const main = document.querySelector("main");
let timer;
let lastSearchUrl;

function search(field) {
  const params = new URLSearchParams(location.search);
  params.delete("offset");
  if (field.value) params.set(field.name, field.value);
  else params.delete(field.name);
  // Back undoes the whole search, and not one letter of it.
  navigate(params, "form", location.href === lastSearchUrl);
  lastSearchUrl = field.value ? location.href : undefined;
}

main.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-as-typed]")) return;
  clearTimeout(timer);
  timer = setTimeout(search, DEBOUNCE_MS, target);
});
main.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-as-typed]")) return;
  clearTimeout(timer);
  search(target);
  lastSearchUrl = undefined;
}, true);
addEventListener("popstate", () => {
  clearTimeout(timer);
  lastSearchUrl = undefined;
});
