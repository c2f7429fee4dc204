// The form that submits runs and sweeps. The server does the checking, and its errors are shown beside their fields.

import { api, homeOf, inProject, parseInteger, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";
import { restoreDraft, saveDraft, shareValue } from "./draft.js";
import { parseWords, pluralize } from "./forms.js";
import { recheckProblems, showProblems } from "./form_errors.js";
import { chosenScript, isUnused, showScriptFields } from "./script_form.js";
import { buildRequest, countTrials, describeStudy, rowProblems, showSearch, showSpace, updateDefaultRow, updateDefaults } from "./sweep_form.js";

const form = document.getElementById("spec");
const usePreset = document.getElementById("preset");
const fields = () => [...form.querySelectorAll("[data-kind]:enabled")];
// The environment's default model and its presets, as the server last gave them.
let defaults = { model: form.elements.model.querySelector("[selected]").value, presets: {} };
let loading;
// Whether the environment has been edited since the model last was.
let modelFollowsEnv = false;

/** Asks the server for the defaults of the environment in the form, unless it has been asked already. */
function loadDefaults() {
  const env = form.elements.env.value.trim();
  if (loading?.env === env) return;
  const ask = async () => {
    const response = await fetch(`${root}/submit/defaults?${new URLSearchParams({ env })}`).catch(() => null);
    const found = response?.ok && (await response.json().catch(() => null));
    if (loading.env !== env) return;
    // Without an answer, the next edit asks again.
    if (!found) return void (loading.env = null);
    const { model } = form.elements;
    if (modelFollowsEnv && model.value === defaults.model) model.value = found.model;
    defaults = { ...found, env };
    showDefaults();
    saveDraft();
  };
  loading = { env, done: ask() };
}

/** Text that does not parse is sent as it is, for the server to name what is wrong with it. */
function parse(text, kind) {
  const number = (word) => (word !== "" && Number.isFinite(Number(word)) ? Number(word) : word);
  if (text === "null" && !["string", "words"].includes(kind)) return null;
  if (kind === "integer") return parseInteger(text);
  if (kind === "number") return number(text);
  if (kind === "boolean") return text === "true";
  if (kind === "array") return text.split(/[\s,[\]]+/).filter(Boolean).map(number);
  if (kind === "words") return parseWords(text);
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
  if (form.elements.model.selectedOptions[0].defaultSelected && spec.model === defaults.model) delete spec.model;
  // Left out, it would be the project of the run that it starts from.
  if (spec.init_from && JSON.parse(form.dataset.filled).project) spec.project ??= null;
  return usePreset.checked || usePreset.disabled ? spec : { ...spec, preset: false };
}

function describeRuns({ sweep, seeds }, space) {
  const perTrial = seeds?.length || 1;
  if (sweep.method === "none") return pluralize(perTrial);
  if (["pbt", "pb2"].includes(sweep.method)) return `A ${sweep.method} population: ${pluralize(sweep.population ?? 4)}`;
  const trials = countTrials(sweep, space);
  if (!trials) return `A ${sweep.method} search`;
  return `A ${sweep.method} search, ${pluralize(trials, "trial")} on ${pluralize(perTrial, "seed")}: ${pluralize(trials * perTrial)}`;
}

function showOutline(spec) {
  const { space = {} } = buildRequest(spec)[1];
  const searched = (name) => space[name] && (space[name].choice?.join(" or ") ?? Object.values(space[name])[0].join(" to "));
  const algorithm = searched("algorithm") || spec.algorithm;
  const steps = searched("steps") || (spec.steps ?? Number(form.elements.steps.placeholder)).toLocaleString("en");
  const runs = describeRuns(spec, space);
  // Each algorithm's preset has its own length.
  const length = (space.algorithm && !space.steps && !spec.steps) || isUnused("steps") ? "" : `, for ${steps} steps${runs === "1 run" ? "" : " each"}`;
  const study = describeStudy(spec.sweep, countTrials(spec.sweep, space));
  document.getElementById("outline").textContent = `${runs} of ${algorithm} on ${spec.env ?? "…"}${length}.${study}`;
}

function showDefaults() {
  const algorithm = form.elements.algorithm.value;
  const models = form.elements.model;
  const sets = [...form.querySelectorAll("[data-algorithm]")];
  const isFor = (set, model) => set.dataset.algorithm === algorithm && set.dataset.models.split(" ").includes(model);
  loadDefaults();
  const script = chosenScript();
  showScriptFields();
  for (const option of models.options) option.disabled = !script && !sets.some((set) => isFor(set, option.value));
  if (models.selectedOptions[0].disabled) models.value = [...models.options].find((option) => !option.disabled).value;
  for (const set of sets) set.hidden = set.disabled = script ? set !== script : !isFor(set, models.value);
  const preset = usePreset.checked ? defaults.presets[algorithm]?.[models.value] : null;
  const source = preset ? `tuned for ${defaults.env}` : `${algorithm}'s defaults`;
  document.getElementById("preset-note").textContent = document.getElementById("differences") ? `where empty, ${source}` : source;
  for (const field of fields().filter(({ dataset }) => dataset.default)) {
    const [section, name] = field.name.split(".");
    const tuned = name ? preset?.[section]?.[name] : preset?.[section];
    const shown = tuned === undefined ? field.dataset.default : JSON.stringify(tuned).replaceAll('"', "");
    field.dataset.shown = shown;
    if (field.options) field.options[0].textContent = `default (${shown})`;
    else field.placeholder = shown;
  }
  showSearch();
  showOutline(readSpec());
  const [path, spec] = buildRequest(readSpec());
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

/** A value such as lin_3e-4 makes its schedule linear, where the form has another one filled in. */
function followLinearValue({ name, value }) {
  const schedule = fields().find((field) => field.name === `${name}_schedule`);
  if (!schedule?.value || !value.trim().startsWith("lin_")) return;
  schedule.value = "linear";
  shareValue(schedule);
}

async function submit() {
  // The answer may change the model.
  await loading.done;
  const asked = buildRequest(readSpec());
  if (rowProblems().length) return showProblems([], asked);
  try {
    const queued = await api(asked[0], { method: "POST", body: asked[1] });
    const { id, runs } = queued;
    location.assign(inProject(root + (id ? `/sweeps/${id}` : runs.length > 1 ? "/" : `/runs/${runs[0].id}`), homeOf(id ? queued : runs[0])));
    return STAYS_BUSY;
  } catch (error) {
    if (error.problems?.length) await showProblems(error.problems, asked);
    else await showProblems([{ field: "", cause: error.message }]);
  }
}

/** Fills the search space with the one that the form would search as it stands. */
async function editDefaultSpace() {
  await loading.done;
  const asked = buildRequest(readSpec());
  try {
    showSpace((await api("/sweeps/cost", { method: "POST", body: asked[1] })).space);
  } catch (error) {
    await showProblems(error.problems?.length ? error.problems : [{ field: "", cause: error.message }]);
  }
}

const spaceButton = document.querySelector("#default-space button");
spaceButton.addEventListener("click", () => whileBusy(spaceButton, editDefaultSpace));
form.elements.env.addEventListener("input", () => (modelFollowsEnv = true));
form.elements.model.addEventListener("input", () => (modelFollowsEnv = false));
form.addEventListener("input", ({ target }) => {
  if (target.name === "sweep.method") updateDefaults();
  if (target.name === "algorithm") updateDefaultRow();
  if (target.name === "algorithm" && chosenScript()) chosenScript().closest("details").open = true;
  shareValue(target);
  followLinearValue(target);
  showDefaults();
  saveDraft();
  recheckProblems(target, buildRequest(readSpec()));
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(form.querySelector("[type=submit]"), submit);
});
// Also when Back brings the page out of the browser's cache.
addEventListener("pageshow", showDefaults);
restoreDraft(showDefaults);
