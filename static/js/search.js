// The part of the submit form that makes it a sweep: the method, and the rows of the search space.

import { typed, whole } from "./api.js";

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

/** Each row as `name:kind:values`, for the address. */
export const spaceAsText = () => rows().map((row) => row.slice(0, 3).map((field) => field.value).join(":"));

export function setSpace(texts) {
  space.replaceChildren();
  for (const text of texts) addRow(...(/^([^:]*):([^:]*):(.*)$/.exec(text)?.slice(1) ?? [text]));
}

/** The row that a search starts with. A grid takes no range. */
export const usualRow = () => (method() === "grid" ? GRID_ROW : RANGE_ROW);

/** Until it is edited, that row follows the method. */
export function fitUsualRow() {
  if ([GRID_ROW, RANGE_ROW].includes(String(spaceAsText()))) setSpace([usualRow()]);
}

/** As JSON if it reads as that, which lists of lists need; else words between commas. */
function readValues(name, text) {
  const words = text.split(",").map((word) => word.trim()).filter(Boolean);
  const field = form.querySelector(`[name="${CSS.escape(name === "steps" ? name : `params.${name}`)}"]`);
  const list = typed(`[${text}]`);
  if (field?.dataset.kind === "integer" && !text.includes("null")) return words.map(whole);
  return Array.isArray(list) ? list : words.map(typed);
}

/** How many configurations a grid or a random search has, or 0 while the form does not say. */
export function countTrials({ method, trials = 10 }, space) {
  const size = ({ choice, int_uniform: ends }) => choice?.length ?? (ends ? ends[1] - ends[0] + 1 : Infinity);
  const sizes = Object.values(space).map(size);
  if (rowProblems().length || !sizes.length || !sizes.every((each) => each > 0)) return 0;
  const count = Math.min(sizes.reduce((product, each) => product * each), method === "random" ? trials : Infinity);
  return Number.isInteger(count) ? count : 0;
}

/** The mistakes that a request cannot carry to the server: rows with no name, or with another's. */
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

/** The route and the body for what the form holds. */
export function request({ sweep, ...base }) {
  if (sweep.method === "none") return ["/runs", base];
  const dimensions = rows()
    .filter(([name]) => name.value.trim())
    .map(([name, kind, values]) => [name.value.trim(), { [kind.value]: readValues(name.value.trim(), values.value) }])
    .filter(([name], place, all) => all.findIndex(([other]) => other === name) === place);
  return ["/sweeps", { ...sweep, base, space: Object.fromEntries(dimensions) }];
}

/** Shows the problems of the space. Returns the others, each with the name that its field has `inForm`. */
export function showSearchProblems(problems) {
  for (const row of space.children) {
    const [name, , values, , message] = row.children;
    const isOfName = (each) => `${each.field}.`.startsWith(`space.${name.value.trim()}.`);
    const own = problems.filter((each) => each.row === row || isOfName(each));
    problems = problems.filter((each) => !own.includes(each));
    for (const each of own) each.place = row;
    message.textContent = own.map((each) => each.cause).join("; ");
    const isAboutName = (each) => each.row || each.cause.startsWith("unknown name");
    name.ariaInvalid = own.some(isAboutName) ? "true" : null;
    values.ariaInvalid = own.every(isAboutName) ? null : "true";
  }
  const hasNoNames = rows().every(([name]) => !name.value.trim());
  return problems.flatMap((each) => {
    const { field } = each;
    // Its row has been removed or renamed, or there is no search any more.
    if (field.startsWith("space.") || (field === "space" && method() === "none")) return [];
    if (field === "space" && hasNoNames) return rows().length ? [] : [{ inForm: "", cause: "Add a parameter to the search space." }];
    each.inForm = form.elements[`sweep.${field}`] && method() !== "none" ? `sweep.${field}` : field.replace(/^base\./, "");
    return [each];
  });
}

document.getElementById("add-dimension").addEventListener("click", () => {
  addRow("", method() === "grid" ? "choice" : "log_uniform").firstElementChild.focus();
  changed();
});
