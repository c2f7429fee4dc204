// The Folders page: saving and forgetting the choice of a table's columns.

import { api, queryString } from "./api.js";
import { whileBusy } from "./busy.js";
import { navigate } from "./navigation.js";

const KEYS = ["step_key", "return_key", "seed_key", "config_key", "env_key", "env_name"];
const main = document.querySelector("main");

const forget = (scope) => api(`/folders/choices${queryString({ scope })}`, { method: "DELETE" });

/** Saves the current fields, which the preview may not show yet. `replaced` is a scope whose choice it replaces. */
async function save(fields, replaced) {
  const body = Object.fromEntries(KEYS.map((name) => [name, [...new Set(fields.getAll(name))].filter(Boolean).join()]));
  if (!Object.values(body).some(Boolean)) throw new Error("Choose a column first.");
  await api(`/folders${queryString({ path: fields.get("scope") })}`, { method: "PATCH", body });
  if (replaced && replaced !== fields.get("scope")) await forget(replaced);
}

async function saveOrForget(button) {
  const card = button.closest("section");
  const fields = new FormData(card.querySelector("form"));
  const problem = card.querySelector(".problem");
  try {
    await (button.dataset.choice === "save" ? save(fields, button.dataset.ownChoice) : forget(fields.get("scope")));
    problem.textContent = "";
    navigate(new URLSearchParams({ table: fields.get("table") }), "link");
  } catch (error) {
    problem.textContent = error.message;
  }
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-choice]");
  if (button) whileBusy(button, () => saveOrForget(button));
});

main.addEventListener("change", ({ target }) => target.closest(".unmapped")?.querySelector(".problem").replaceChildren());
