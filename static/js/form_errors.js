// The submit form's validation errors. All are shown at once, each beside its field, until it is fixed.

import { root } from "./api.js";
import { rowProblems, showSearchProblems } from "./sweep_form.js";

const DEBOUNCE_MS = 250;
const form = document.getElementById("spec");
const otherProblems = document.getElementById("other-problems");
let shown = [];
let edits = 0;
let timer, checking;

function show(problems) {
  // Each problem gets a `place`, the field that shows it, so that typing in that field removes it.
  shown = problems = problems.map(({ field, cause, row }) => ({ field, cause, row }));
  problems = showSearchProblems(problems);
  for (const field of form.querySelectorAll("[data-kind]")) {
    const ofField = field.matches(":enabled") ? problems.filter((problem) => `${problem.inForm}.`.startsWith(`${field.name}.`)) : [];
    problems = problems.filter((problem) => !ofField.includes(problem));
    for (const problem of ofField) problem.place = field;
    field.nextElementSibling.textContent = [...new Set(ofField.map((problem) => problem.cause))].join("; ");
    field.ariaInvalid = ofField.length ? "true" : null;
    if (ofField.length) field.closest("details")?.setAttribute("open", "");
  }
  const marked = form.querySelectorAll("[aria-invalid]:enabled").length;
  const messages = problems.map((problem) => [problem.inForm, problem.cause].filter(Boolean).join(": "));
  if (marked) messages.unshift(`Nothing was queued: ${marked === 1 ? "one field needs" : `${marked} fields need`} correcting.`);
  otherProblems.textContent = messages.join(" ");
  otherProblems.hidden = !messages.length;
}

/** Asks the server for every problem with a request, without queueing it. Returns undefined if there is no answer. */
async function check([path, body]) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${root}/submit/problems${path}`, options).catch(() => null);
  return response?.ok ? (await response.json().catch(() => null))?.problems : undefined;
}

/** Shows the `problems` for which a request was refused, and then any others that a full check finds. */
export async function showProblems(problems, request) {
  const before = ++edits;
  const showAll = (found) => {
    show([...rowProblems(), ...found]);
    form.querySelector("[aria-invalid]:enabled")?.focus();
  };
  showAll(problems);
  // Creating the environment is the last check, so it hides nothing, and repeating it may take a minute.
  const isLastStage = form.elements.env.value.trim() && problems.some(({ field }) => /^(base\.)?env$/.test(field));
  const found = request && !isLastStage && (await check(request));
  if (found?.length > problems.length && edits === before) showAll(found);
}

/** Updates the errors after an edit of `target`. One field can fix another's error, so the rest are checked again. */
export function recheckProblems(target, request) {
  const before = ++edits;
  clearTimeout(timer);
  if (!shown.length) return;
  const remaining = shown.filter((problem) => problem.field && !problem.row && !problem.place?.contains(target));
  show([...rowProblems().filter(({ row }) => shown.some((problem) => problem.row === row)), ...remaining]);
  timer = remaining.length && setTimeout(async () => {
    // One at a time, since each may make an environment.
    await checking;
    const found = edits === before && (await (checking = check(request)));
    if (!found || edits !== before) return;
    const unfixed = found.filter(({ field }) => remaining.some((problem) => problem.field === field));
    show([...shown.filter((problem) => problem.row), ...unfixed]);
  }, DEBOUNCE_MS);
}
