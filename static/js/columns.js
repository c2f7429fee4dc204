// The menu that chooses the columns of the table of runs.

import { api } from "./api.js";
import { pluralize } from "./forms.js";
import { navigate } from "./navigation.js";

const TITLES = { parameter: "Parameters", score: "Scores", field: "Fields" };
const MAX_COLUMNS = 100;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function checkbox({ name, kind, distinct }) {
  const label = element("label");
  label.append(element("input", { type: "checkbox", value: name }), element("span", { textContent: name }));
  if (kind === "parameter" && distinct > 1) label.append(element("small", { className: "muted", textContent: pluralize(distinct, "value") }));
  return label;
}

/** Sets up the menu. Returns the function to call after each live update. */
export function startColumns(list) {
  const menu = list.querySelector("#pick-columns");
  const [search, problem, choices] = ["[type=search]", ".problem", ".column-choices"].map((selector) => menu.querySelector(selector));
  let loading = Promise.resolve([]);
  let chosen = [];

  function show() {
    for (const box of choices.querySelectorAll("input")) {
      box.checked = chosen.includes(box.value);
      box.parentElement.hidden = !box.value.toLowerCase().includes(search.value.trim().toLowerCase());
    }
    for (const set of choices.children) set.hidden = !set.querySelector("label:not([hidden])");
  }

  /** Puts these columns into the URL. With no names, goes back to the default columns. */
  function choose(names) {
    const params = new URLSearchParams(location.search);
    params.delete("columns");
    if (names) {
      chosen = [...new Set(names)].slice(0, MAX_COLUMNS - 1);
      const values = chosen.some((name) => name.includes(",")) ? ["name", ...chosen] : [chosen.join(",") || "name"];
      for (const value of values) params.append("columns", value);
    }
    navigate(params);
  }

  function add(names) {
    const end = chosen.at(-1) === "created_at" ? -1 : chosen.length;
    choose([...chosen.slice(0, end), ...names, ...chosen.slice(end)]);
  }

  async function load() {
    problem.textContent = "";
    let fields = [];
    try {
      ({ fields } = await api(`/run-fields${list.dataset.filters}`));
    } catch (error) {
      problem.textContent = error.message;
    }
    // A column that no run here has a value for can still be taken away.
    const absent = chosen.filter((name) => !fields.some((field) => field.name === name)).map((name) => ({ name, kind: "parameter" }));
    const sets = Object.entries(TITLES).map(([kind, title]) => {
      const ofKind = [...fields, ...absent].filter((field) => field.kind === kind && field.name !== "name");
      if (kind === "parameter") ofKind.sort((a, b) => (b.distinct > 1) - (a.distinct > 1));
      const set = element("fieldset");
      set.append(element("legend", { textContent: title }), ...ofKind.map(checkbox));
      return set;
    });
    choices.replaceChildren(...sets);
    show();
    return fields;
  }

  menu.addEventListener("toggle", () => {
    if (!menu.open) return choices.replaceChildren();
    loading = load();
    search.focus();
  });
  search.addEventListener("input", show);
  choices.addEventListener("change", ({ target }) => (target.checked ? add([target.value]) : choose(chosen.filter((name) => name !== target.value))));
  menu.querySelector("[value=usual]").addEventListener("click", () => choose());
  menu.querySelector("[value=differing]").addEventListener("click", async () => {
    const differing = (await loading).filter((field) => field.kind === "parameter" && field.distinct > 1);
    if (differing.length) add(differing.map((field) => field.name));
    else problem.textContent ||= "No parameter has two values among these runs.";
  });
  return () => {
    chosen = JSON.parse(menu.dataset.columns);
    show();
  };
}
