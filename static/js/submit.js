// The form that submits runs and sweeps. The server does the checking, and its errors are shown beside their fields.

import { api, root } from "./api.js";
import { restoreDraft, saveDraft } from "./draft.js";
import { words } from "./forms.js";
import { request, showSearch, showSearchProblems } from "./search.js";

const form = document.getElementById("spec");
const presets = JSON.parse(form.dataset.presets);
const usePreset = document.getElementById("preset");
const otherProblems = document.getElementById("other-problems");
const fields = () => [...form.querySelectorAll("[data-kind]:enabled")];

/** The id itself, or else the longest of the patterns with a `*` that it fits. */
function closest(env, patterns) {
  const fits = ([start, end]) => end !== undefined && env.startsWith(start) && env.endsWith(end);
  const fitting = patterns.filter((each) => fits(each.split("*"))).sort((a, b) => b.length - a.length);
  return patterns.includes(env) ? env : fitting[0];
}

const usualModel = () => (closest(form.elements.env.value.trim(), JSON.parse(form.dataset.pixelEnvs)) ? "impala" : "mlp");

/** Text that does not parse is sent as it is, for the server to name what is wrong with it. */
function parse(text, kind) {
  const number = (word) => (word !== "" && Number.isFinite(Number(word)) ? Number(word) : word);
  if (text === "null" && !["string", "words"].includes(kind)) return null;
  if (kind === "integer") return number(text.replace(/[,_ ](?=\d{3}(\D|$))/g, ""));
  if (kind === "number") return number(text);
  if (kind === "boolean") return text === "true";
  if (kind === "array") return text.split(/[\s,[\]]+/).filter(Boolean).map(number);
  if (kind === "words") return words(text);
  if (kind !== "object") return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function readSpec() {
  const spec = {};
  for (const field of fields()) {
    if (!field.value.trim()) continue;
    const [section, name] = field.name.split(".");
    const value = parse(field.value.trim(), field.dataset.kind);
    spec[section] = name ? { ...spec[section], [name]: value } : value;
  }
  if (spec.model === "mlp" && usualModel() === "mlp") delete spec.model;
  return usePreset.checked ? spec : { ...spec, preset: false };
}

function showOutline(spec) {
  const seeds = spec.seeds?.length || 1;
  const what = spec.sweep.method === "none" ? `${seeds} ${seeds === 1 ? "run" : "runs"}` : `A ${spec.sweep.method} search`;
  const steps = spec.steps ?? Number(form.elements.steps.placeholder);
  document.getElementById("outline").textContent =
    `${what} of ${spec.algorithm} on ${spec.env ?? "…"}, for ${steps.toLocaleString("en")} steps${spec.sweep.method === "none" && seeds === 1 ? "" : " each"}.`;
}

function showDefaults() {
  const algorithm = form.elements.algorithm.value;
  const env = form.elements.env.value.trim();
  const models = form.elements.model;
  for (const option of models.options) option.disabled = !Object.hasOwn(presets[algorithm], option.value);
  if (models.selectedOptions[0].disabled) models.value = [...models.options].find((each) => !each.disabled).value;
  for (const set of form.querySelectorAll("[data-algorithm]")) {
    const fits = set.dataset.algorithm === algorithm && set.dataset.models.split(" ").includes(models.value);
    set.hidden = set.disabled = !fits;
  }
  const tunedFor = presets[algorithm][models.value];
  const preset = usePreset.checked ? tunedFor[closest(env, Object.keys(tunedFor))] : null;
  const defaults = preset ? `tuned for ${env}` : `${algorithm}'s defaults`;
  document.getElementById("preset-note").textContent = document.getElementById("differences") ? `where empty, ${defaults}` : defaults;
  for (const field of fields().filter((each) => each.dataset.default)) {
    const [section, name] = field.name.split(".");
    const tuned = name ? preset?.[section]?.[name] : preset?.[section];
    const shown = tuned === undefined ? field.dataset.default : JSON.stringify(tuned).replaceAll('"', "");
    if (field.options) field.options[0].textContent = `default (${shown})`;
    else field.placeholder = shown;
  }
  showSearch();
  showOutline(readSpec());
  const [path, spec] = request(readSpec());
  const body = JSON.stringify(spec).replaceAll("'", "'\\''");
  const curl = document.getElementById("curl");
  const command = [
    `curl ${location.origin}${root}/api/v1${path}`,
    "-H 'Content-Type: application/json'",
    ...("token" in curl.dataset ? ['-H "Authorization: Bearer $RLBOARD_TOKEN"'] : []),
    `-d '${body}'`,
  ].join(" \\\n  ");
  curl.replaceChildren(...command.split(/(?<=[,{])/).flatMap((part) => [part, document.createElement("wbr")]));
}

function showProblems(problems) {
  problems = showSearchProblems(problems);
  for (const field of fields()) {
    const own = problems.filter((each) => `${each.field}.`.startsWith(`${field.name}.`));
    problems = problems.filter((each) => !own.includes(each));
    field.nextElementSibling.textContent = own.map((each) => each.cause).join("; ");
    field.ariaInvalid = own.length ? "true" : null;
    if (own.length) field.closest("details")?.setAttribute("open", "");
  }
  form.querySelector("[aria-invalid]:enabled")?.focus();
  otherProblems.textContent = problems.map((each) => [each.field, each.cause].filter(Boolean).join(": ")).join("; ");
  otherProblems.hidden = !problems.length;
}

form.elements.env.addEventListener("input", () => {
  if (["mlp", "impala"].includes(form.elements.model.value)) form.elements.model.value = usualModel();
});
form.addEventListener("input", ({ target }) => {
  if (target.ariaInvalid) {
    target.ariaInvalid = null;
    target.parentElement.querySelector(".problem").textContent = "";
  }
  showDefaults();
  saveDraft();
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("[type=submit]");
  button.disabled = true;
  try {
    const [path, body] = request(readSpec());
    const { id, runs } = await api(path, { method: "POST", body });
    location.assign(root + (id ? `/sweeps/${id}` : runs.length > 1 ? "/" : `/runs/${runs[0].id}`));
  } catch (error) {
    showProblems(error.problems?.length ? error.problems : [{ field: "", cause: error.message }]);
    button.disabled = false;
  }
});
// Also when Back brings the page out of the browser's cache.
addEventListener("pageshow", () => {
  form.querySelector("[type=submit]").disabled = false;
  showDefaults();
});
restoreDraft(showDefaults);
