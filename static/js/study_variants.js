// The variants in the study form: rows of the board that are ticked, and new ones that are typed.

import { inProject, queryString, root } from "./api.js";
import { isObject, parseChanges, writeChanges } from "./changes.js";

const LONGEST_NAME = 100;
const { labels, run_fields: runFields } = JSON.parse(document.getElementById("spec").dataset.filled);
const [ticks, typed] = ["rows", "variants"].map((id) => document.getElementById(id));
const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const inputsOf = (variant) => [...variant.querySelectorAll("input")];
const tickedBoxes = () => [...ticks.querySelectorAll(":checked")];
let rowsAskedFor;

export function addVariant({ kind, name = "", text = "" }) {
  const variant = typed.appendChild(copyOf(`new-${kind}`));
  inputsOf(variant).forEach((input, place) => (input.value = [name, text][place]));
  return variant;
}

/** `fields` is what the spec says of the row, as JSON. `name` is one that an earlier study gave it. */
function addRow({ fields, label, name = "", detail = "", cause }, checked) {
  const row = ticks.appendChild(copyOf("new-row"));
  const box = Object.assign(row.querySelector("input"), { value: fields, checked, disabled: Boolean(cause) && !checked });
  Object.assign(box.dataset, { name, title: label });
  row.querySelector("[data-label]").textContent = label;
  row.querySelector("[data-detail]").textContent = cause ? `cannot be trained again: ${cause}` : detail;
  document.getElementById("board").hidden = false;
}

/** What is ticked and typed, in a form that can be stored. */
export const variantsDraft = () => ({
  rows: tickedBoxes().map(({ value, dataset }) => ({ fields: value, label: dataset.title, name: dataset.name })),
  typed: [...typed.children].map((variant) => ({ kind: variant.dataset.variant, name: inputsOf(variant)[0].value, text: inputsOf(variant)[1].value })),
});

export function restoreVariants(draft) {
  for (const row of draft.rows) addRow(row, true);
  draft.typed.forEach(addVariant);
}

/** Turns a spec's `variants` into a draft. */
export function draftOfVariants(variants) {
  const draft = { rows: [], typed: [] };
  for (const [key, given] of Object.entries(variants)) {
    const [name, fields] = [Array.isArray(variants) ? "" : key, isObject(given) ? given : {}];
    const row = fields.group ?? fields.run;
    if (row) draft.rows.push({ fields: JSON.stringify(fields), label: labels[row] ?? (name || row), name });
    else if (fields.baseline) draft.typed.push({ kind: "baseline", name, text: fields.baseline });
    else draft.typed.push({ kind: "changes", name, text: writeChanges(fields, runFields) });
  }
  return draft;
}

/** Lists the rows of the environment's board, if there is just one environment. Ticked rows always stay. */
export async function loadRows(envs) {
  const env = envs.length === 1 ? envs[0] : "";
  if (env === rowsAskedFor) return;
  rowsAskedFor = env;
  const response = env && (await fetch(inProject(`${root}/submit/study/rows${queryString({ env })}`)).catch(() => null));
  const found = (response?.ok && (await response.json()).rows) || [];
  if (env !== rowsAskedFor) return;
  for (const box of ticks.querySelectorAll("input:not(:checked)")) box.parentElement.remove();
  for (const row of found) {
    const fields = JSON.stringify({ group: row.group });
    const ticked = tickedBoxes().find((box) => box.value === fields);
    if (ticked) ticked.parentElement.querySelector("[data-detail]").textContent = row.detail;
    else addRow({ ...row, fields }, false);
  }
  document.getElementById("board").hidden = !ticks.children.length;
}

export const isBlankVariant = (variant) => variant?.dataset.variant === "changes" && inputsOf(variant).every(({ value }) => !value);

/** Takes away the two empty variants that the form starts with, if they are still all that is there. */
export function removeBlankVariants() {
  if (typed.children.length === 2 && [...typed.children].every(isBlankVariant)) typed.replaceChildren();
}

/** Whether some variant is made from the base. */
export const usesBase = () => Boolean(typed.querySelector("[data-variant=changes]"));

/**
 * Returns the spec's `variants`, and `places`, which maps their fields in the spec to inputs. Mistakes that the server
 * could not be told of are added to `problems`. If nothing is named, they are a list, and the server names them.
 */
export function readVariants(problems) {
  const entries = tickedBoxes().map((box) => ({ name: box.dataset.name, fallback: box.dataset.title, fields: JSON.parse(box.value), input: box }));
  for (const variant of typed.children) {
    const [nameInput, input] = inputsOf(variant);
    const [name, text] = [nameInput.value.trim(), input.value.trim()];
    const isBaseline = variant.dataset.variant === "baseline";
    try {
      const fields = isBaseline ? { baseline: text || "random" } : parseChanges(text, runFields);
      entries.push({ name, fallback: text || (isBaseline ? "random" : "base"), fields, input, nameInput });
    } catch (error) {
      problems.push({ input, cause: error.message });
    }
  }
  const isNamed = entries.some(({ name }) => name);
  const [named, places] = [new Map(), new Map()];
  for (const entry of entries) {
    const key = isNamed ? entry.name || entry.fallback.slice(0, LONGEST_NAME).trim() : String(named.size);
    if (named.has(key)) {
      problems.push({ input: entry.nameInput ?? entry.input, cause: `another variant is also named ${key}` });
      continue;
    }
    named.set(key, entry.fields);
    places.set(`variants.${key}`, entry.input);
    // A name that is refused comes back in quotes.
    places.set(`variants.'${key.slice(0, LONGEST_NAME)}'`, entry.nameInput ?? entry.input);
  }
  return { variants: isNamed ? Object.fromEntries(named) : [...named.values()], places };
}
