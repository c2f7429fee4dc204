// The submit form when its algorithm is a script: it shows only the fields that the script takes.

const form = document.getElementById("spec");
const NOT_FOR_SCRIPTS = /^(model|init_from|preset|info|env_kwargs|wrappers|schedule|log_every|env_processes|backend|resources\.env_seconds|sweep\.prune|(evaluation|stop)\..*)$/;

/** The fieldset of the chosen algorithm's parameters, if that is a script. */
export const chosenScript = () =>
  [...form.querySelectorAll("[data-script]")].find((set) => set.dataset.algorithm === form.elements.algorithm.value);

/** Whether a field is of no use with the chosen algorithm. */
export function isUnused(name) {
  const script = chosenScript();
  if (!script) return false;
  return NOT_FOR_SCRIPTS.test(name) || (["seeds", "steps"].includes(name) && !script.dataset.script.split(" ").includes(name));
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
