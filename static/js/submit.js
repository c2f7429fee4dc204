// The form that submits runs and sweeps. The server does the checking, and its errors are shown beside their fields.

import { api, parseInteger, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";
import { restoreDraft, saveDraft, shareValue } from "./draft.js";
import { parseWords, pluralize } from "./forms.js";
import { recheckProblems, showProblems } from "./form_errors.js";
import { buildRequest, countTrials, rowProblems, showSearch, updateDefaultRow } from "./sweep_form.js";

const form = document.getElementById("spec");
const presets = JSON.parse(form.dataset.presets);
const usePreset = document.getElementById("preset");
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
  if (spec.model === "mlp" && usualModel() === "mlp") delete spec.model;
  return usePreset.checked ? spec : { ...spec, preset: false };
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
  const length = space.algorithm && !space.steps && !spec.steps ? "" : `, for ${steps} steps${runs === "1 run" ? "" : " each"}`;
  document.getElementById("outline").textContent = `${runs} of ${algorithm} on ${spec.env ?? "…"}${length}.`;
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

async function submit() {
  const asked = buildRequest(readSpec());
  if (rowProblems().length) return showProblems([], asked);
  try {
    const { id, runs } = await api(asked[0], { method: "POST", body: asked[1] });
    location.assign(root + (id ? `/sweeps/${id}` : runs.length > 1 ? "/" : `/runs/${runs[0].id}`));
    return STAYS_BUSY;
  } catch (error) {
    if (error.problems?.length) await showProblems(error.problems, asked);
    else await showProblems([{ field: "", cause: error.message }]);
  }
}

form.elements.env.addEventListener("input", () => {
  if (["mlp", "impala"].includes(form.elements.model.value)) form.elements.model.value = usualModel();
});
form.addEventListener("input", ({ target }) => {
  if (target.name === "sweep.method") updateDefaultRow();
  shareValue(target);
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
