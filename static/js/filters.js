// The menu that adds a condition to the table of runs, or changes one. The server checks it first.

import { api } from "./api.js";
import { go } from "./navigation.js";

const quotedName = (name) => (/[<>=!~]|^"/.test(name) ? JSON.stringify(name) : name);
const asValue = (value) => (typeof value === "string" && !/\||^["\s<>=]|\s$|^null$/.test(value) ? value : JSON.stringify(value));

export function startFilters(list) {
  const menu = list.querySelector("#add-filter");
  const form = menu.querySelector("form");
  const { field, sign, value } = form.elements;
  const problem = form.querySelector(".problem");
  let known = [];
  let replacing;

  function suggestValues() {
    const values = known.find((each) => each.name === field.value.trim())?.values ?? [];
    value.list.replaceChildren(...values.map((each) => new Option("", asValue(each))));
  }

  async function suggest() {
    known = (await api("/run-fields").catch(() => null))?.fields ?? [];
    const useful = known.filter((each) => each.distinct).sort((a, b) => (b.kind === "parameter") - (a.kind === "parameter"));
    field.list.replaceChildren(...useful.map((each) => new Option(each.kind, each.name)));
    suggestValues();
  }

  /** A whole condition may be typed or pasted into the first field. */
  function condition() {
    const name = field.value.trim();
    const isWhole = !value.value.trim() && /[<>=~]/.test(name) && !known.some((each) => each.name === name);
    return isWhole ? name : quotedName(name) + sign.value + value.value.trim();
  }

  form.addEventListener("input", () => (problem.textContent = ""));
  field.addEventListener("input", suggestValues);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const where = condition();
    try {
      await api(`/runs?${new URLSearchParams({ where, limit: 0 })}`);
    } catch (error) {
      problem.textContent = error.problems?.[0]?.cause ?? error.message;
      return;
    }
    const params = new URLSearchParams(location.search);
    const all = params.getAll("where").map((each) => (each === replacing ? where : each));
    for (const name of ["where", "offset"]) params.delete(name);
    for (const each of new Set([...all, where])) params.append("where", each);
    menu.open = false;
    menu.firstElementChild.focus();
    go(params);
  });
  menu.addEventListener("toggle", () => {
    if (menu.open) {
      (replacing ? value : field).focus();
      return suggest();
    }
    form.reset();
    problem.textContent = "";
    replacing = undefined;
  });
  list.addEventListener("click", ({ target }) => {
    if (target.matches(".chips a")) menu.firstElementChild.focus();
    if (!target.dataset.where) return;
    [replacing, [field.value, sign.value, value.value]] = JSON.parse(target.dataset.where);
    menu.open = true;
  });
  return () => {};
}
