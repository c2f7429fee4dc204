// Saves and restores the contents of the submit form. They start as the settings of the run that is repeated, if any,
// and the URL names each field that has changed since. Free text may hold a credential, so the URL only lists the
// fields that have some. The text is kept in the tab's history entry, for Back and reload.

import { queryString } from "./api.js";
import { defaultRow, setSpace, spaceAsText } from "./sweep_form.js";

const form = document.getElementById("spec");
const filled = JSON.parse(form.dataset.filled);
const differences = document.getElementById("differences");
const NOT_CONFIGURATION = /^(seeds|name|project|tags|preset|device|backend|log_every|env_processes|resources\..*|sweep\..*)$/;
// These mean one thing in PPO and A2C, and another in the algorithms with a replay buffer.
const TWO_MEANINGS = ["params.n_steps", "params.log_std_init"];
const CONTROLLING_FIELDS = ["env", "algorithm", "model", "sweep.method"];
const KNOWN_WORDS = new Set(["", "true", "false", "null", "algorithm", "model", "steps", ...wordsInForm()]);
const initialTexts = new Map();
let namesInSource;
// The fields whose text was left out of the link that this page was opened from.
let missing;

// Each algorithm and model has its own fields for the parameters, and those of one name hold one value.
const allFields = () => [...form.querySelectorAll("[name]")];
const fields = () => allFields().filter((field) => field.matches(":enabled"));
const isParameter = (name) => name.startsWith("params.");
const shortName = (name) => name.replace(/^params\./, "");
const textOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value.trim());
// In the URL, `project` is the one that is chosen in the header, and `in_project` is what the field says.
const nameInUrl = (name) => ({ "sweep.method": "method", project: "in_project" })[name] ?? name;
const KEPT_IN_URL = ["from", "project"];

/** Returns the parameter names and the options that the form itself shows, which cannot be credentials. */
function wordsInForm() {
  const names = [...form.querySelectorAll("[name^='params.']")].map((field) => field.name.replace("params.", ""));
  const options = [form, document.getElementById("dimension").content].flatMap((parent) => [...parent.querySelectorAll("option")]);
  return [...names, ...options.map((option) => option.value)];
}

function isFreeText(text) {
  const isPlain = (word) => KNOWN_WORDS.has(word) || Number.isFinite(Number(word.replace(/^lin_/, "")));
  return !KNOWN_WORDS.has(text) && !text.split(/[\s,:[\]]+/).every(isPlain);
}

function setField(field, text) {
  if (text === null || text === undefined) return;
  if (field.type === "checkbox") field.checked = text !== "false";
  else if (!field.options || [...field.options].some((option) => option.value === text)) field.value = text;
  else if (isParameter(field.name)) field.value = "";
}

const hasReplay = (fieldset) => Boolean(fieldset?.querySelector("[name='params.buffer_size']"));

/** Whether a value that was given for the algorithm of `fieldset` would mean the same in this field. */
export function meansTheSame(field, fieldset) {
  return !TWO_MEANINGS.includes(field.name) || hasReplay(field.closest("fieldset")) === hasReplay(fieldset);
}

/** Copies a parameter's value to the fields of the same name that belong to other algorithms and models. */
export function shareValue(source) {
  if (!source.matches("[name^='params.']")) return;
  const others = allFields().filter((field) => field.name === source.name && field !== source);
  for (const field of others) if (meansTheSame(field, source.closest("fieldset"))) setField(field, source.value);
}

/** Maps each field name to its text. Of several fields with one name, the enabled one wins. */
function texts() {
  const found = new Map();
  for (const field of allFields()) if (!found.get(field.name)) found.set(field.name, textOf(field));
  for (const field of fields()) if (textOf(field) || TWO_MEANINGS.includes(field.name)) found.set(field.name, textOf(field));
  return found;
}

/** Fills the form. The fields that decide which others are shown go first. */
function fill(textFor, refresh) {
  for (const name of CONTROLLING_FIELDS) {
    setField(form.elements[name], textFor(name));
    refresh();
  }
  const chosen = form.querySelector("[data-algorithm]:enabled");
  for (const field of allFields()) if (meansTheSame(field, chosen)) setField(field, textFor(field.name));
  refresh();
}

function isSame(before, now) {
  const plain = (text) => text.replace(/[\s[\]]/g, "");
  return plain(before) === plain(now) || (before !== "" && now !== "" && Number(before) === Number(now));
}

/** Describes a change as `name: before → now`. Returns nothing if the field matches the original run. */
function differenceOf(field) {
  const [before, text, { shown }] = [filled[field.name] ?? "", textOf(field), field.dataset];
  const now = text || (shown ? `default (${shown})` : "default");
  if (!namesInSource.has(field.name)) return `${shortName(field.name)}: not used → ${now}`;
  if (isSame(before, text) || (!text && shown && isSame(before, shown))) return;
  return `${shortName(field.name)}: ${before || "default"} → ${now}`;
}

function showDifferences() {
  const listed = [];
  for (const field of fields().filter((field) => !NOT_CONFIGURATION.test(field.name))) {
    const difference = differenceOf(field);
    field.classList.toggle("changed", Boolean(difference));
    if (difference) listed.push(difference);
  }
  const inUse = new Set(fields().map((field) => field.name));
  for (const name of [...namesInSource].filter((name) => isParameter(name) && !inUse.has(name))) {
    listed.push(`${shortName(name)}: ${filled[name] ?? "default"} → not used`);
  }
  const list = document.createElement("ul");
  list.append(...listed.map((text) => Object.assign(document.createElement("li"), { textContent: text })));
  const title = listed.length ? "It differs from that run in:" : "The settings are those of that run. For more seeds of it, change only the seeds.";
  differences.replaceChildren(Object.assign(document.createElement("p"), { className: "muted", textContent: title }), list);
}

function showUnused(changed) {
  const inUse = new Set(fields().map((field) => field.name));
  const unused = changed.filter(([name, text]) => text && isParameter(name) && !inUse.has(name));
  const note = document.getElementById("unused");
  const { algorithm, model } = form.elements;
  note.textContent = `Not sent, since ${algorithm.value}${model.disabled ? "" : ` with ${model.value}`} has no such parameter: ${unused.map(([name, text]) => `${shortName(name)} = ${text}`).join(", ")}.`;
  note.hidden = !unused.length;
}

function showMissing() {
  const note = document.getElementById("missing");
  note.textContent = `Links leave out free text, which may hold a credential. Fill in again: ${missing.map(shortName).join(", ")}.`;
  note.hidden = !missing.length;
}

export function saveDraft() {
  const changed = [...texts()].filter(([name, text]) => text !== initialTexts.get(name));
  if (differences) showDifferences();
  showUnused(changed);
  const params = new URLSearchParams([...new URLSearchParams(location.search)].filter(([name]) => KEPT_IN_URL.includes(name)));
  for (const [name, text] of changed) params.set(nameInUrl(name), text);
  const space = spaceAsText();
  if (params.has("method") && String(space) !== defaultRow()) for (const row of space) params.append("space", row);
  const draft = String(params);
  const withheld = new Set([...params].filter(([name, text]) => ![...KEPT_IN_URL, "in_project"].includes(name) && isFreeText(text)).map(([name]) => name));
  for (const name of withheld) params.delete(name);
  missing = missing.filter((name) => !withheld.has(name) && !params.has(name));
  showMissing();
  if (withheld.size || missing.length) params.set("without", [...withheld, ...missing].join());
  history.replaceState({ draft, missing }, "", location.pathname + queryString(params));
}

/** Fills the form from the original run and the URL. `refresh` shows the fields of the current algorithm and model. */
export function restoreDraft(refresh) {
  const params = new URLSearchParams(history.state?.draft ?? location.search);
  const isField = (name) => name === "space" || form.elements.namedItem(name);
  missing = history.state?.missing ?? params.get("without")?.split(",").filter(isField) ?? [];
  // After Back, the browser has put back some fields and not others.
  form.reset();
  fill((name) => filled[name], refresh);
  for (const [name, text] of texts()) initialTexts.set(name, text);
  initialTexts.set("sweep.method", "none");
  namesInSource = new Set(fields().map((field) => field.name));
  setField(form.elements["sweep.method"], params.get("method"));
  setSpace(params.has("space") ? params.getAll("space") : [defaultRow()]);
  if (params.has("env")) {
    form.elements.env.value = params.get("env");
    if (!differences && !params.has("model")) form.elements.env.dispatchEvent(new Event("input"));
  }
  fill((name) => params.get(nameInUrl(name)), refresh);
  if (!params.has("space")) {
    // The default row depends on the algorithm, which is known only now.
    setSpace([defaultRow()]);
    refresh();
  }
  for (const field of fields().filter((field) => params.has(field.name))) field.closest("details")?.setAttribute("open", "");
  saveDraft();
}
