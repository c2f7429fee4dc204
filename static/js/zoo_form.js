// Fills the submit form from a pasted entry of the RL Baselines3 Zoo, and lists what could not be honoured.

import { api } from "./api.js";
import { whileBusy } from "./busy.js";
import { meansTheSame } from "./draft.js";

const form = document.getElementById("spec");
const [entry, button, result, reminder] = ["text", "fill", "result", "reminder"].map((id) => document.getElementById(`zoo-${id}`));
const REPLACED = /^(params\..*|steps|env_kwargs|wrappers)$/;
let latest = 0;

const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const withoutVersion = (env) => env.replace(/-v\d+$/, "");
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Converts the entry. A single heading names the environment, unless another version of it has been typed. */
async function convert() {
  const { algorithm, env } = form.elements;
  const typed = env.value.trim();
  const ask = (more) => api("/specs/zoo", { method: "POST", body: { zoo: entry.value, algorithm: algorithm.value, ...more } });
  try {
    const found = await ask({});
    const isOtherVersion = typed !== found.spec.env && withoutVersion(typed) === withoutVersion(found.entry);
    if (!isOtherVersion || typed === env.defaultValue) return found;
  } catch (error) {
    if (!typed || error.problems?.[0]?.field !== "env") throw error;
  }
  return ask({ env: typed });
}

/** Puts a spec into the form. Returns a remark for each value that no field took. */
function fill({ params, seed, preset, ...fields }) {
  const values = new Map([...Object.entries(fields), ...Object.entries(params).map(([name, value]) => [`params.${name}`, value])]);
  if (seed !== undefined) values.set("seeds", seed);
  const edited = (field) => field.dispatchEvent(new Event("input", { bubbles: true }));
  // These decide which other fields are shown.
  for (const name of ["env", "algorithm", "model"]) {
    form.elements[name].value = values.get(name);
    edited(form.elements[name]);
  }
  const chosen = form.querySelector("[data-algorithm]:enabled");
  for (const field of form.querySelectorAll("[data-kind]")) {
    if (!values.has(field.name) && !REPLACED.test(field.name)) continue;
    field.value = values.has(field.name) && meansTheSame(field, chosen) ? asText(values.get(field.name)) : "";
    if (field.selectedIndex < 0) field.value = "";
    if (field.value) field.closest("details")?.setAttribute("open", "");
  }
  form.elements.preset.checked = preset;
  edited(form.elements.preset);
  const taken = new Map([...form.querySelectorAll("[data-kind]:enabled")].map((field) => [field.name, field.value]));
  const left = [...values].filter(([name, value]) => taken.get(name) !== asText(value));
  return left.map(([field, value]) => ({ field, cause: `the form has no place for ${asText(value)}` }));
}

function listOf(className, title, remarks) {
  if (!remarks.length) return [];
  const [box, list] = [element("div", className, title), document.createElement("ul")];
  for (const { field, cause } of remarks) list.appendChild(document.createElement("li")).append(element("code", "", field), `: ${cause}`);
  box.append(list);
  return [box];
}

async function fillFromEntry() {
  const turn = ++latest;
  try {
    const { spec, entry: heading, unhonoured, notes } = await convert();
    if (turn !== latest) return;
    const problems = [...unhonoured, ...fill(spec)];
    const done = `The form now has ${heading ? `the entry ${heading}` : "the entry"}, as ${spec.algorithm} on ${spec.env}.`;
    result.replaceChildren(
      element("p", "", problems.length ? done : `${done} All of it is honoured.`),
      ...listOf("notice", "Not honoured, so the run will differ from the Zoo's:", problems),
      ...listOf("muted", "Notes:", notes),
    );
    reminder.textContent = `Not honoured from the Zoo's entry: ${[...new Set(problems.map(({ field }) => field))].join(", ")}.`;
    reminder.hidden = !problems.length;
  } catch (error) {
    if (turn !== latest) return;
    const causes = error.problems?.map(({ field, cause }) => `${field === "zoo" ? "the text" : `${field}:`} ${cause}`).join("; ");
    result.replaceChildren(element("p", "notice error", `The form was not changed: ${causes || error.message}`));
  }
}

button.addEventListener("click", () => whileBusy(button, fillFromEntry));
entry.addEventListener("input", ({ inputType }) => {
  if (inputType === "insertFromPaste" || inputType === "insertFromDrop") fillFromEntry();
});
