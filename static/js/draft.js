// What the submit form holds: first the settings of the run that it repeats, if any, and then the address,
// which names each field that has been changed since.

import { readable } from "./api.js";
import { setSpace, spaceAsText } from "./search.js";

const form = document.getElementById("spec");
const filled = JSON.parse(form.dataset.filled);
const differences = document.getElementById("differences");
const NOT_CONFIGURATION = /^(seeds|name|tags|preset|device|backend|log_every|resources\..*|sweep\..*)$/;
const DECIDING = ["env", "algorithm", "model", "sweep.method"];
const USUAL_SPACE = "learning_rate:log_uniform:1e-5, 1e-2";
const start = new Map();

const fields = () => [...form.querySelectorAll("[name]:enabled")];
const textOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value.trim());
const nameInAddress = (name) => (name === "sweep.method" ? "method" : name);

function put(field, text) {
  if (text === null || text === undefined) return;
  if (field.type === "checkbox") field.checked = text !== "false";
  else if (!field.options || [...field.options].some((option) => option.value === text)) field.value = text;
}

/** A few fields decide which of the others there are, so they go first. */
function fill(textFor, refresh) {
  for (const name of DECIDING) {
    put(form.elements[name], textFor(name));
    refresh();
  }
  for (const field of fields()) put(field, textFor(field.name));
  refresh();
}

function isSame(before, now) {
  return before === now || (before !== "" && now !== "" && Number(before) === Number(now));
}

function showDifferences() {
  const before = (field) => filled[field.name] ?? "";
  const changed = fields().filter((field) => !NOT_CONFIGURATION.test(field.name) && !isSame(before(field), textOf(field)));
  for (const field of fields()) field.classList.toggle("changed", changed.includes(field));
  // Another algorithm or model has fields of its own, which are empty until they are typed in.
  const listed = changed.filter((field) => textOf(field) || start.get(field));
  const list = document.createElement("ul");
  for (const field of listed) {
    const text = `${field.name.replace(/^params\./, "")}: ${before(field) || "default"} → ${textOf(field) || "default"}`;
    list.append(Object.assign(document.createElement("li"), { textContent: text }));
  }
  const title = listed.length ? "It differs from that run in:" : "The settings are those of that run. For more seeds of it, change only the seeds.";
  differences.replaceChildren(Object.assign(document.createElement("p"), { className: "muted", textContent: title }), list);
}

export function saveDraft() {
  if (differences) showDifferences();
  const params = new URLSearchParams([...new URLSearchParams(location.search)].filter(([name]) => name === "from"));
  for (const field of fields()) {
    if (textOf(field) !== (start.get(field) ?? "")) params.set(nameInAddress(field.name), textOf(field));
  }
  const space = spaceAsText();
  if (params.has("method") && String(space) !== USUAL_SPACE) for (const row of space) params.append("space", row);
  history.replaceState(null, "", location.pathname + readable(params));
}

/** `refresh` shows the fields that go with the present algorithm and model. */
export function restoreDraft(refresh) {
  const params = new URLSearchParams(location.search);
  // After Back, the browser has put back some fields and not others.
  form.reset();
  fill((name) => filled[name], refresh);
  for (const field of fields()) start.set(field, textOf(field));
  start.set(form.elements["sweep.method"], "none");
  setSpace(params.has("space") ? params.getAll("space") : [USUAL_SPACE]);
  if (params.has("env")) {
    form.elements.env.value = params.get("env");
    if (!differences) form.elements.env.dispatchEvent(new Event("input"));
  }
  fill((name) => params.get(nameInAddress(name)), refresh);
  for (const field of fields().filter((each) => params.has(each.name))) field.closest("details")?.setAttribute("open", "");
  saveDraft();
}
