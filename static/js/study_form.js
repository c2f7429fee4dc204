// The form that starts a study. The server checks and costs it as it is edited. What was typed is kept in the tab's
// history entry, for Back and reload.

import { api, homeOf, inProject, parseInteger, parseValue, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";
import { isObject, parseChanges, parsePairs, writeChanges } from "./changes.js";
import { parseWords, pluralize } from "./forms.js";
import { costWatcher, problemsOf, say } from "./study_costs.js";
import { addVariant, draftOfVariants, isBlankVariant, loadRows, readVariants, removeBlankVariants, restoreVariants, usesBase, variantsDraft } from "./study_variants.js";

const form = document.getElementById("spec");
const { spec: filled, run_fields: runFields } = JSON.parse(form.dataset.filled);
const [costText, warnings, otherProblems, base, curl] = ["cost", "warnings", "other-problems", "base", "curl"].map((id) => document.getElementById(id));
// The fields that are always there. The base's other settings come first, and the rest are set over them.
const fields = [...form.querySelectorAll("[data-kind]")].sort((a, b) => (b.name === "base") - (a.name === "base"));
const PARSERS = {
  string: (text) => text,
  words: parseWords,
  integer: parseInteger,
  boolean: (text) => text === "true",
  changes: (text) => parseChanges(text, runFields),
  margin: (text) => (text.includes("=") ? Object.fromEntries(parsePairs(text)) : parseValue(text)),
};
let wasSent = false;
let current;

/** Returns the `spec`, the `problems` that keep it from being read whole, and the input of each of its fields. */
function read() {
  const [spec, problems] = [{}, []];
  const inUse = fields.filter((field) => !base.contains(field) || usesBase());
  for (const field of inUse.filter((field) => field.value.trim())) {
    const [section, name] = field.name.split(".");
    try {
      const value = PARSERS[field.dataset.kind](field.value.trim());
      if (name && name in (spec[section] ?? {})) throw new Error("is also among the other settings");
      spec[section] = name ? { ...spec[section], [name]: value } : value;
    } catch (error) {
      problems.push({ input: field, cause: error.message });
    }
  }
  // Left out, it would be the project of the rows.
  if (!spec.project && (filled.project || document.querySelector("main").dataset.project)) spec.project = "-";
  const { variants, places } = readVariants(problems);
  for (const field of inUse) places.set(field.name, field);
  places.set("seeds", form.elements["seeds.batch"]).set("base.project", form.elements.project);
  return { spec: { ...spec, variants }, problems, places };
}

/** Finds the input of a problem from the server: the one whose name is the longest start of the problem's field. */
function placed({ field, cause }) {
  const [name] = [...current.places.keys()].filter((name) => `${field}.`.startsWith(`${name}.`)).sort((a, b) => b.length - a.length);
  const rest = name ? field.slice(name.length + 1).replace(/^(params\.|group$|run$|baseline$)/, "") : field;
  return { input: current.places.get(name), cause: rest ? `${rest}: ${cause}` : cause };
}

/** Shows each problem at its field. Returns them all. */
function showProblems(fromServer) {
  // A variant that could not be read is not sent, so the server would count one too few.
  const found = fromServer.filter(({ field }) => !(field === "variants" && current.problems.length));
  const problems = [...current.problems, ...found.map(placed)];
  for (const input of form.querySelectorAll("input, select")) {
    // Until the form is first sent, a variant that nobody has filled in is no mistake.
    const own = wasSent || !isBlankVariant(input.closest(".variant")) ? problems.filter((problem) => problem.input === input) : [];
    input.closest("label").querySelector(".problem").textContent = own.map(({ cause }) => cause).join("; ");
    input.ariaInvalid = own.length ? "true" : null;
    if (own.length) input.closest("details")?.setAttribute("open", "");
  }
  const marked = form.querySelectorAll("[aria-invalid]").length;
  const messages = problems.filter(({ input }) => !input).map(({ cause }) => cause);
  if (marked) messages.unshift(`Nothing was queued: ${marked === 1 ? "one field needs" : `${marked} fields need`} correcting.`);
  say(otherProblems, wasSent ? messages.join(" ") : "");
  return problems;
}

function showAnswer({ cost, problems: fromServer }) {
  const problems = showProblems(fromServer);
  const unplaced = wasSent ? [] : fromServer.filter((problem) => !placed(problem).input && problem.field !== "variants").map((problem) => placed(problem).cause);
  const isBlank = !wasSent && !form.querySelector("[aria-invalid]");
  costText.classList.toggle("muted", problems.length > 0);
  if (!problems.length) costText.textContent = `${pluralize(cost.variants.length, "variant")} on ${pluralize(cost.envs.length, "environment")}. ${cost.text}`;
  else if (isBlank) costText.textContent = ["It shows once there are two variants that differ.", ...unplaced].join(" ");
  else costText.textContent = ["It shows once the mistakes are corrected.", ...unplaced].join(" ");
  say(warnings, problems.length ? "" : cost.warnings.join(" "));
}

const askCost = costWatcher(showAnswer);

function showCommand(spec) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const token = "token" in curl.dataset ? ['-H "Authorization: Bearer $RLBOARD_TOKEN"'] : [];
  const lines = [`curl ${location.origin}${root}/api/v1/studies`, "-H 'Content-Type: application/json'", ...token, `-d ${quoted(JSON.stringify(spec, null, 2))}`];
  curl.textContent = lines.join(" \\\n  ");
}

/** Brings everything up to date with an edit. An environment is not tried while its name is being typed. */
function refresh(isTypingEnvs = false) {
  current = read();
  base.hidden = !usesBase();
  history.replaceState({ texts: Object.fromEntries(fields.map(({ name, value }) => [name, value])), variants: variantsDraft() }, "");
  showCommand(current.spec);
  costText.classList.add("muted");
  askCost(isTypingEnvs || document.body.matches(".read-only") ? null : current.spec);
  if (!isTypingEnvs) loadRows(current.spec.envs ?? []);
}

async function submit() {
  wasSent = true;
  current = read();
  let problems;
  try {
    askCost(null);
    const study = await api(current.problems.length ? "/studies/cost" : "/studies", { method: "POST", body: current.spec });
    if (study.id) {
      location.assign(inProject(`${root}/studies/${study.id}`, homeOf(study)));
      return STAYS_BUSY;
    }
  } catch (error) {
    problems = problemsOf(error);
  }
  showAnswer({ problems: problems ?? [] });
  form.querySelector("[aria-invalid]")?.focus();
}

/** The text of each field, and the variants, for a spec. */
function draftOf(spec) {
  const { env, name, project, algorithm, model, steps, tags, ...others } = isObject(spec.base) ? spec.base : {};
  const seeds = isObject(spec.seeds) ? spec.seeds : { batch: spec.seeds, max: spec.seeds };
  const words = (list) => list && [list].flat().map((word) => (/[,"]/.test(word) ? JSON.stringify(word) : word)).join(", ");
  const texts = {
    ...spec,
    envs: words(spec.envs ?? env),
    name: spec.name ?? name,
    project: (spec.project ?? project) === "-" ? "" : (spec.project ?? project),
    margin: isObject(spec.margin) ? Object.entries(spec.margin).map((pair) => pair.join("=")).join(", ") : spec.margin,
    base: writeChanges(others, runFields),
    "base.algorithm": algorithm, "base.model": model, "base.steps": steps, "base.tags": words(tags),
    "seeds.batch": seeds.batch, "seeds.max": seeds.max, "seeds.min": seeds.min,
  };
  const fromNothing = [{}, {}];
  return { texts, variants: draftOfVariants(spec.variants ?? fromNothing) };
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "checkbox" && target.checked) removeBlankVariants();
  target.closest("label").querySelector(".problem").textContent = "";
  target.ariaInvalid = null;
  refresh(target.name === "envs");
});
form.elements.envs.addEventListener("change", () => refresh());
form.addEventListener("click", ({ target }) => {
  if (target.dataset.add) addVariant({ kind: target.dataset.add }).querySelector("input").focus();
  else if ("remove" in target.dataset) {
    target.closest(".variant").remove();
    form.querySelector("[data-add]").focus();
  } else return;
  refresh();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(form.querySelector("[type=submit]"), submit);
});

const draft = history.state?.texts ? history.state : draftOf(filled);
for (const field of fields) {
  const text = String(draft.texts[field.name] ?? field.value);
  // A value that the menu lacks, such as an algorithm of the user's own, must not be lost.
  if (field.options && ![...field.options].some(({ value }) => value === text)) field.add(new Option(text));
  field.value = text;
  if (text) field.closest("details")?.setAttribute("open", "");
}
restoreVariants(draft.variants);
refresh();
