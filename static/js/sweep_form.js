// The part of the submit form that makes it a sweep: the method, and the rows of the search space.

import { parseInteger, parseValue } from "./api.js";
import { pluralize } from "./forms.js";
import { chosenScript, isUnused, scriptRow } from "./script_form.js";

const RANGE_ROW = "learning_rate:log_uniform:1e-5, 1e-2";
const GRID_ROW = "learning_rate:choice:1e-4, 3e-4, 1e-3";
const DEFAULT_TRIALS = { random: 10, tpe: 30 };
const offeredRows = new Set([RANGE_ROW, GRID_ROW, ""]);
const form = document.getElementById("spec");
const space = document.getElementById("space");
const method = () => form.elements["sweep.method"].value;
const isPopulation = () => ["pbt", "pb2"].includes(method());
const rows = () => [...space.children].map((row) => [...row.children]);
const changed = () => form.dispatchEvent(new Event("input"));

function addRow(...values) {
  const row = document.getElementById("dimension").content.firstElementChild.cloneNode(true);
  values.forEach((value, place) => (row.children[place].value = value));
  row.querySelector("button").addEventListener("click", () => {
    row.remove();
    document.getElementById("add-dimension").focus();
    changed();
  });
  space.append(row);
  return row;
}

/** Returns each row as `name:kind:values`, for the URL. */
export const spaceAsText = () => rows().map((row) => row.slice(0, 3).map((field) => field.value).join(":"));

export function setSpace(texts) {
  space.replaceChildren();
  for (const text of texts.filter(Boolean)) addRow(...(/^([^:]*):([^:]*):(.*)$/.exec(text)?.slice(1) ?? [text]));
}

/** Fills the rows with a space as the API gives it. */
export function showSpace(dimensions) {
  const asText = ([name, dimension]) => {
    const [[kind, values]] = Object.entries(dimension);
    return `${name}:${kind}:${values.map((value) => JSON.stringify(value)).join(", ")}`;
  };
  setSpace(Object.entries(dimensions).map(asText));
  space.querySelector("input").focus();
  changed();
}

/** Returns the row that a search space starts with. A grid needs choices and not a range, and tpe has a default space. */
export function defaultRow() {
  const script = chosenScript();
  const row = script ? scriptRow(script, method() === "grid") : ({ grid: GRID_ROW, tpe: "" }[method()] ?? RANGE_ROW);
  offeredRows.add(row);
  return row;
}

/** Switches the default row to suit the method and the algorithm, unless the user has edited it. */
export function updateDefaultRow() {
  if (offeredRows.has(String(spaceAsText()))) setSpace([defaultRow()]);
}

/** Switches the default row and seeds to suit the method, unless the user has edited them. */
export function updateDefaults() {
  updateDefaultRow();
  // One seed a trial is enough, since the study at the end trains more.
  const { seeds } = form.elements;
  if (method() === "tpe" && seeds.value === seeds.defaultValue) seeds.value = "0";
}

/** Parses a row's values as JSON, which lists of lists need, or else as comma-separated words. */
function readValues(name, text) {
  const words = text.split(",").map((word) => word.trim()).filter(Boolean);
  const field = form.querySelector(`[name="${CSS.escape(name === "steps" ? name : `params.${name}`)}"]`);
  const list = parseValue(`[${text}]`);
  if (field?.closest("[data-script]") && field.dataset.kind === "string" && !text.includes('"')) return words;
  if (field?.dataset.kind === "integer" && !text.includes("null")) return words.map(parseInteger);
  return Array.isArray(list) ? list : words.map(parseValue);
}

/** How many configurations a search has, or 0 while the form does not say. */
export function countTrials({ method, trials = DEFAULT_TRIALS[method] }, space) {
  const size = ({ choice, int_uniform: ends }) => choice?.length ?? (ends ? ends[1] - ends[0] + 1 : Infinity);
  const sizes = Object.values(space).map(size);
  if (method === "tpe" && !sizes.length) sizes.push(Infinity);
  if (rowProblems().length || !sizes.length || !sizes.every((length) => length > 0)) return 0;
  const count = Math.min(sizes.reduce((product, length) => product * length), method === "grid" ? Infinity : trials);
  return Number.isInteger(count) ? count : 0;
}

/** Returns the sentence on what the study at the end of a tpe search may cost, or "" if there is none. */
export function describeStudy({ method, study, top = 3, batch = 5, max = 15 }, trials) {
  if (method !== "tpe" || study === false || !trials || ![top, batch, max].every(Number.isInteger)) return "";
  const best = Math.min(top, trials);
  const least = batch < max ? `${((best + 1) * batch).toLocaleString("en")} to ` : "";
  return ` Then a study of the best${best > 1 ? ` ${best}` : ""} against the preset: ${least}${pluralize((best + 1) * max)} more.`;
}

/** Returns the errors that the server cannot see in a request: rows with no name, or with a repeated name. */
export function rowProblems() {
  if (method() === "none") return [];
  const names = rows().map(([name]) => name.value.trim());
  return names.flatMap((name, place) => {
    const row = space.children[place];
    if (!name) return [{ row, cause: "Name this row's parameter, or remove the row." }];
    if (names.indexOf(name) === place) return [];
    const example = name === "net_arch" ? ", as [64, 64], [128, 128]" : "";
    return [{ row, cause: `${name} has a row already. Put all of its values there${example}.` }];
  });
}

export function showSearch() {
  for (const set of form.querySelectorAll("[data-methods]")) {
    set.hidden = set.disabled = !set.dataset.methods.split(" ").includes(method());
  }
  for (const set of form.querySelectorAll("[data-sizes-study]")) {
    set.hidden = set.disabled ||= form.elements["sweep.study"].value === "false";
  }
  form.elements["sweep.trials"].placeholder = DEFAULT_TRIALS[method()] ?? "";
  document.getElementById("default-space").hidden = method() !== "tpe" || rows().length > 0 || Boolean(chosenScript());
  form.elements.seeds.disabled = form.elements.seeds.parentElement.hidden = isPopulation() || isUnused("seeds");
  const names = [...form.querySelectorAll("[name^='params.']:enabled")].map((field) => field.name.split(".")[1]);
  const others = isPopulation() ? [] : ["algorithm", "model", ...(method() === "tpe" ? [] : ["steps"])];
  const options = [...names, ...others].filter((name) => !isUnused(name)).map((name) => new Option(name));
  document.getElementById("searchable").replaceChildren(...options);
}

/** Moves the fields that size the closing study into `study`, where the API takes them. */
function withStudy({ top, batch, max, margin, ...sweep }) {
  const seeds = batch === undefined && max === undefined ? undefined : { batch, max };
  const isSized = [top, seeds, margin].some((value) => value !== undefined);
  return isSized ? { ...sweep, study: { top, seeds, margin } } : sweep;
}

/** Returns the API route and the body for the form's contents. */
export function buildRequest({ sweep, ...base }) {
  if (sweep.method === "none") return ["/runs", base];
  const dimensions = rows()
    .filter(([name]) => name.value.trim())
    .map(([name, kind, values]) => [name.value.trim(), { [kind.value]: readValues(name.value.trim(), values.value) }])
    .filter(([name], place, all) => all.findIndex(([other]) => other === name) === place);
  const usesDefault = sweep.method === "tpe" && !dimensions.length;
  return ["/sweeps", { ...withStudy(sweep), base, ...(!usesDefault && { space: Object.fromEntries(dimensions) }) }];
}

/** Shows the problems of the search space. Returns the others, each with its field's name in the form as `inForm`. */
export function showSearchProblems(problems) {
  for (const row of space.children) {
    const [name, , values, , message] = row.children;
    const isOfName = (problem) => `${problem.field}.`.startsWith(`space.${name.value.trim()}.`);
    const ofRow = problems.filter((problem) => problem.row === row || isOfName(problem));
    problems = problems.filter((problem) => !ofRow.includes(problem));
    for (const problem of ofRow) problem.place = row;
    message.textContent = ofRow.map((problem) => problem.cause).join("; ");
    const isAboutName = (problem) => problem.row || problem.cause.startsWith("unknown name");
    name.ariaInvalid = ofRow.some(isAboutName) ? "true" : null;
    values.ariaInvalid = ofRow.every(isAboutName) ? null : "true";
  }
  const hasNoNames = rows().every(([name]) => !name.value.trim());
  return problems.flatMap((problem) => {
    const { field } = problem;
    // Its row has been removed or renamed, or there is no search any more.
    if (field.startsWith("space.") || (field === "space" && method() === "none")) return [];
    if (field === "space" && hasNoNames && method() !== "tpe") return rows().length ? [] : [{ inForm: "", cause: "Add a parameter to the search space." }];
    const ofSweep = `sweep.${field.replace(/^study\.(seeds\.)?/, "")}`;
    problem.inForm = form.elements[ofSweep] && method() !== "none" ? ofSweep : field.replace(/^base\./, "");
    return [problem];
  });
}

document.getElementById("add-dimension").addEventListener("click", () => {
  addRow("", method() === "grid" ? "choice" : "log_uniform").firstElementChild.focus();
  changed();
});
