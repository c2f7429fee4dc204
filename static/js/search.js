// The part of the submit form that makes it a sweep: the method, and the rows of the search space.

import { typed } from "./api.js";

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

/** As JSON if it reads as that, which lists of lists need; else words between commas. */
function readValues(text) {
  const whole = typed(`[${text}]`);
  return Array.isArray(whole) ? whole : text.split(",").map((word) => word.trim()).filter(Boolean).map(typed);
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
    .map(([name, kind, values]) => [name.value.trim(), { [kind.value]: readValues(values.value) }]);
  return ["/sweeps", { ...sweep, base, space: Object.fromEntries(dimensions) }];
}

/** Shows the problems of the space, and returns the others under the names of the form's fields. */
export function showSearchProblems(problems) {
  for (const [name, , values, , message] of rows()) {
    const own = problems.filter((each) => `${each.field}.`.startsWith(`space.${name.value.trim()}.`));
    problems = problems.filter((each) => !own.includes(each));
    message.textContent = own.map((each) => each.cause).join("; ");
    values.ariaInvalid = own.length ? "true" : null;
  }
  const isEmpty = rows().every(([name]) => !name.value.trim());
  problems = problems.map((each) => (isEmpty && each.field === "space" ? { field: "", cause: "Add a parameter to the search space." } : each));
  const rename = (field) => (form.elements[`sweep.${field}`] && method() !== "none" ? `sweep.${field}` : field.replace(/^base\./, ""));
  return problems.map((each) => ({ ...each, field: rename(each.field) }));
}

document.getElementById("add-dimension").addEventListener("click", () => addRow().firstElementChild.focus());
