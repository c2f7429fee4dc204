// The menu that adds a condition to the table of runs, or changes one. The server checks it first.

import { api, inProject } from "./api.js";
import { navigate } from "./navigation.js";

const quotedName = (name) => (/[<>=!~]|^"/.test(name) ? JSON.stringify(name) : name);
const asValue = (value) => (typeof value === "string" && !/\||^["\s<>=]|\s$|^null$/.test(value) ? value : JSON.stringify(value));

/** Sets up the menu. Returns the function to call after each live update. */
export function startFilters(list) {
  const menu = list.querySelector("#add-filter");
  const form = menu.querySelector("form");
  const { field, sign, value } = form.elements;
  const problem = form.querySelector(".problem");
  let knownFields = [];
  let editedCondition;

  function suggestValues() {
    const values = knownFields.find((info) => info.name === field.value.trim())?.values ?? [];
    value.list.replaceChildren(...values.map((item) => new Option("", asValue(item))));
  }

  async function suggest() {
    knownFields = (await api(inProject("/run-fields")).catch(() => null))?.fields ?? [];
    const useful = knownFields.filter((info) => info.distinct).sort((a, b) => (b.kind === "parameter") - (a.kind === "parameter"));
    field.list.replaceChildren(...useful.map((info) => new Option(info.kind, info.name)));
    suggestValues();
  }

  /** Returns the condition as text. A whole condition may also be typed or pasted into the first field. */
  function condition() {
    const name = field.value.trim();
    const isWhole = !value.value.trim() && /[<>=~]/.test(name) && !knownFields.some((info) => info.name === name);
    return isWhole ? name : quotedName(name) + sign.value + value.value.trim();
  }

  form.addEventListener("input", () => (problem.textContent = ""));
  field.addEventListener("input", suggestValues);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const where = condition();
    try {
      await api(inProject(`/runs?${new URLSearchParams({ where, limit: 0 })}`));
    } catch (error) {
      problem.textContent = error.problems?.[0]?.cause ?? error.message;
      return;
    }
    const params = new URLSearchParams(location.search);
    const all = params.getAll("where").map((text) => (text === editedCondition ? where : text));
    for (const name of ["where", "offset"]) params.delete(name);
    for (const text of new Set([...all, where])) params.append("where", text);
    menu.open = false;
    menu.firstElementChild.focus();
    navigate(params);
  });
  menu.addEventListener("toggle", () => {
    if (menu.open) {
      (editedCondition ? value : field).focus();
      return suggest();
    }
    form.reset();
    problem.textContent = "";
    editedCondition = undefined;
  });
  list.addEventListener("click", ({ target }) => {
    if (target.matches(".chips a")) menu.firstElementChild.focus();
    if (!target.dataset.where) return;
    [editedCondition, [field.value, sign.value, value.value]] = JSON.parse(target.dataset.where);
    menu.open = true;
  });
  return () => {};
}
