// The part of the submit form that makes it a sweep: the method, and the rows of the search space.

import { parseInteger, parseValue } from "./api.js";

const RANGE_ROW = "learning_rate:log_uniform:1e-5, 1e-2";
const GRID_ROW = "learning_rate:choice:1e-4, 3e-4, 1e-3";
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
  for (const text of texts) addRow(...(/^([^:]*):([^:]*):(.*)$/.exec(text)?.slice(1) ?? [text]));
}

/** Returns the row that a search space starts with. A grid needs choices and not a range. */
export const defaultRow = () => (method() === "grid" ? GRID_ROW : RANGE_ROW);

/** Switches the default row to suit the method, unless the user has edited it. */
export function updateDefaultRow() {
  if ([GRID_ROW, RANGE_ROW].includes(String(spaceAsText()))) setSpace([defaultRow()]);
}

/** Parses a row's values as JSON, which lists of lists need, or else as comma-separated words. */
function readValues(name, text) {
  const words = text.split(",").map((word) => word.trim()).filter(Boolean);
  const field = form.querySelector(`[name="${CSS.escape(name === "steps" ? name : `params.${name}`)}"]`);
  const list = parseValue(`[${text}]`);
  if (field?.dataset.kind === "integer" && !text.includes("null")) return words.map(parseInteger);
  return Array.isArray(list) ? list : words.map(parseValue);
}

/** How many configurations a grid or a random search has, or 0 while the form does not say. */
export function countTrials({ method, trials = 10 }, space) {
  const size = ({ choice, int_uniform: ends }) => choice?.length ?? (ends ? ends[1] - ends[0] + 1 : Infinity);
  const sizes = Object.values(space).map(size);
  if (rowProblems().length || !sizes.length || !sizes.every((length) => length > 0)) return 0;
  const count = Math.min(sizes.reduce((product, length) => product * length), method === "random" ? trials : Infinity);
  return Number.isInteger(count) ? count : 0;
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
  form.elements.seeds.disabled = form.elements.seeds.parentElement.hidden = isPopulation();
  const names = [...form.querySelectorAll("[name^='params.']:enabled")].map((field) => field.name.split(".")[1]);
  const options = [...names, ...(isPopulation() ? [] : ["algorithm", "model", "steps"])].map((name) => new Option(name));
  document.getElementById("searchable").replaceChildren(...options);
}

/** Returns the API route and the body for the form's contents. */
export function buildRequest({ sweep, ...base }) {
  if (sweep.method === "none") return ["/runs", base];
  const dimensions = rows()
    .filter(([name]) => name.value.trim())
    .map(([name, kind, values]) => [name.value.trim(), { [kind.value]: readValues(name.value.trim(), values.value) }])
    .filter(([name], place, all) => all.findIndex(([other]) => other === name) === place);
  return ["/sweeps", { ...sweep, base, space: Object.fromEntries(dimensions) }];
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
    if (field === "space" && hasNoNames) return rows().length ? [] : [{ inForm: "", cause: "Add a parameter to the search space." }];
    problem.inForm = form.elements[`sweep.${field}`] && method() !== "none" ? `sweep.${field}` : field.replace(/^base\./, "");
    return [problem];
  });
}

document.getElementById("add-dimension").addEventListener("click", () => {
  addRow("", method() === "grid" ? "choice" : "log_uniform").firstElementChild.focus();
  changed();
});
