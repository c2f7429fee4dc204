// The submit form when its algorithm is a script: it shows only the fields that the script takes.

const form = document.getElementById("spec");
const NOT_FOR_SCRIPTS = /^(model|init_from|preset|info|env_kwargs|wrappers|schedule|log_every|env_processes|backend|resources\.env_seconds|sweep\.prune|(evaluation|stop)\..*)$/;
const LEARNING_RATE = /^(lr|learning.?rate)$/i;

/** The fieldset of the chosen algorithm's parameters, if that is a script. */
export const chosenScript = () =>
  [...form.querySelectorAll("[data-script]")].find((set) => set.dataset.algorithm === form.elements.algorithm.value);

/** Whether a field is of no use with the chosen algorithm. */
export function isUnused(name) {
  const script = chosenScript();
  if (!script) return false;
  return NOT_FOR_SCRIPTS.test(name) || (["seeds", "steps"].includes(name) && !script.dataset.script.split(" ").includes(name));
}

/**
 * Returns the row that a search over a script starts with, as `name:kind:values`. A learning rate is searched around
 * its default. Nothing is known of any other parameter's range, so the first one starts with only its default.
 */
export function scriptRow(script, isGrid) {
  const fields = [...script.querySelectorAll("[name^='params.']")];
  const nameOf = (field) => field.name.slice("params.".length);
  const rate = fields.find((field) => LEARNING_RATE.test(nameOf(field)) && field.dataset.kind === "number" && Number(field.dataset.default) > 0);
  if (!rate) return fields.length ? `${nameOf(fields[0])}:choice:${fields[0].dataset.default}` : "";
  const usual = Number(rate.dataset.default);
  const times = (factor) => Number(Math.min(usual * factor, Math.max(usual, 1)).toPrecision(2));
  const values = isGrid ? [times(1 / 3), usual, times(3)] : [times(1 / 10), times(10)];
  return `${nameOf(rate)}:${isGrid ? "choice" : "log_uniform"}:${[...new Set(values)].join(", ")}`;
}

/** Hides the fields that a script would refuse, and shows them again for any other algorithm. */
export function showScriptFields() {
  const script = chosenScript();
  for (const field of form.querySelectorAll("[name]")) {
    if (NOT_FOR_SCRIPTS.test(field.name) || field.name === "steps") field.disabled = field.closest("label").hidden = isUnused(field.name);
  }
  for (const option of form.elements["sweep.method"].options) option.disabled = Boolean(script) && ["pbt", "pb2"].includes(option.value) && !option.selected;
  const { steps } = form.elements;
  steps.dataset.usual ??= steps.dataset.default;
  steps.dataset.default = script?.dataset.steps || steps.dataset.usual;
  for (const part of form.querySelectorAll("[data-built-in]")) part.hidden = Boolean(script);
}
