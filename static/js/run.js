// A run's page: the form for its name, tags and notes.
// A field that has been typed in keeps its text through live updates, and the others follow them.

import { showToast } from "./actions.js";
import { api } from "./api.js";
import { whileBusy } from "./busy.js";
import { parseWords } from "./forms.js";
import "./search_field.js";

const main = document.querySelector("main");
const typedIn = new Set();
const editorOf = (event) => event.target.closest("form[data-edit]");

async function save(form) {
  // Only what was typed is sent, so that somebody else's change to another field stands.
  const body = Object.fromEntries([...typedIn].map(({ name, value }) => [name, name === "tags" ? parseWords(value) : value]));
  const problem = form.querySelector(".problem");
  if (body.name?.trim() === "") return (problem.textContent = "A run needs a name.");
  try {
    await api(form.dataset.edit, { method: "PATCH", body });
  } catch (error) {
    return (problem.textContent = error.message);
  }
  form.reset();
  showToast("Saved.");
}

main.addEventListener("input", (event) => {
  if (!editorOf(event)) return;
  typedIn.add(event.target);
  editorOf(event).querySelector(".problem").textContent = "";
});
main.addEventListener("submit", (event) => {
  if (!editorOf(event)) return;
  event.preventDefault();
  whileBusy(event.target.querySelector("button"), () => save(event.target));
});
main.addEventListener("reset", (event) => {
  const form = editorOf(event);
  if (!form) return;
  typedIn.clear();
  form.querySelector(".problem").textContent = "";
  form.parentElement.open = false;
  form.previousElementSibling.focus();
});
main.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editorOf(event)?.requestSubmit();
});
