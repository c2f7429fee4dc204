// The Folders page: saving and forgetting the choice of a table's columns.

import { api, readable } from "./api.js";
import { go } from "./navigation.js";

const KEYS = ["step_key", "return_key", "seed_key", "config_key", "env_key", "env_name"];
const main = document.querySelector("main");

const forget = (scope) => api(`/folders/choices${readable({ scope })}`, { method: "DELETE" });

/** From the fields as they are now, which the preview may not have caught up with. */
async function save(fields, replaced) {
  const body = Object.fromEntries(KEYS.map((name) => [name, [...new Set(fields.getAll(name))].filter(Boolean).join()]));
  if (!Object.values(body).some(Boolean)) throw new Error("Choose a column first.");
  await api(`/folders${readable({ path: fields.get("scope") })}`, { method: "PATCH", body });
  if (replaced && replaced !== fields.get("scope")) await forget(replaced);
}

main.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-choice]");
  if (!button || button.isBusy) return;
  const card = button.closest("section");
  const fields = new FormData(card.querySelector("form"));
  const problem = card.querySelector(".problem");
  button.isBusy = true;
  try {
    await (button.dataset.choice === "save" ? save(fields, button.dataset.ownChoice) : forget(fields.get("scope")));
    problem.textContent = "";
    go(new URLSearchParams({ table: fields.get("table") }), "link");
  } catch (error) {
    problem.textContent = error.message;
  }
  button.isBusy = false;
});

main.addEventListener("change", ({ target }) => target.closest(".unmapped")?.querySelector(".problem").replaceChildren());
