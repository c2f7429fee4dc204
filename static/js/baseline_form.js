// The form that adds a baseline. What was typed is kept in the tab's history entry, for Back and reload.

import { api, homeOf, inProject, parseValue, queryString, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";
import { parseWords } from "./forms.js";

const form = document.getElementById("spec");
const fields = [...form.querySelectorAll("[data-kind]")];
const otherProblems = document.getElementById("other-problems");
const PARSERS = { string: (text) => text, words: parseWords, object: parseValue };
const OPTIONS = ["policy", "env", "like", "name", "project"];

function readSpec() {
  const given = fields.filter((field) => field.value.trim());
  const spec = Object.fromEntries(given.map((field) => [field.name, PARSERS[field.dataset.kind](field.value.trim())]));
  // Left out, it would be the project of the run whose task is played.
  if (form.dataset.like && form.elements.project.defaultValue) spec.project ??= "-";
  return form.dataset.like ? { ...spec, like: form.dataset.like } : spec;
}

const quoted = (word) => (/^[\w:./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function showCommand() {
  const words = Object.entries({ policy: "rules:my_rule", ...readSpec() }).flatMap(([name, value]) =>
    OPTIONS.includes(name) ? [`--${name}`, quoted(value)] : ["--set", quoted(`${name}=${JSON.stringify(value)}`)]);
  document.getElementById("command").textContent = ["rlboard baseline", ...words].join(" ");
}

function showProblems(problems) {
  const isOf = (field, problem) => `${problem.field}.`.startsWith(`${field.name}.`);
  const inWords = (problem, name) => (problem.field && problem.field !== name ? `${problem.field}: ${problem.cause}` : problem.cause);
  for (const field of fields) {
    const own = problems.filter((problem) => isOf(field, problem));
    field.nextElementSibling.textContent = own.map((problem) => inWords(problem, field.name)).join("; ");
    field.ariaInvalid = own.length ? "true" : null;
    if (own.length) field.closest("details")?.setAttribute("open", "");
  }
  const others = problems.filter((problem) => !fields.some((field) => isOf(field, problem)));
  otherProblems.textContent = [others.length < problems.length ? "Nothing was queued." : "", ...others.map((problem) => inWords(problem))].join(" ");
  otherProblems.hidden = false;
  form.querySelector("[aria-invalid]")?.focus();
}

/** Asks the server for every problem with a spec, since a refusal names only those of its first failed check. */
async function allProblems(spec) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(spec) };
  const response = await fetch(`${root}/submit/problems/baselines`, options).catch(() => null);
  return (response?.ok && (await response.json().catch(() => null))?.problems) || [];
}

async function submit() {
  const spec = readSpec();
  try {
    const { runs } = await api("/baselines", { method: "POST", body: spec });
    location.assign(inProject(`${root}/${queryString({ env: runs[0].env })}`, homeOf(runs[0])));
    return STAYS_BUSY;
  } catch (error) {
    const problems = error.problems?.length ? error.problems : [{ field: "", cause: error.message }];
    showProblems(problems);
    const found = error.problems?.length ? await allProblems(spec) : [];
    if (found.length > problems.length) showProblems(found);
  }
}

form.addEventListener("input", ({ target }) => {
  target.nextElementSibling.textContent = "";
  target.ariaInvalid = null;
  otherProblems.hidden = !form.querySelector("[aria-invalid]");
  history.replaceState({ draft: Object.fromEntries(fields.map((field) => [field.name, field.value])) }, "");
  showCommand();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(form.querySelector("[type=submit]"), submit);
});
for (const field of fields) field.value = history.state?.draft?.[field.name] ?? field.value;
showCommand();
