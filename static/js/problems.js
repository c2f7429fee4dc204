// The submit form's mistakes: all of them at once, each beside its field, and each only while it holds.

import { root } from "./api.js";
import { rowProblems, showSearchProblems } from "./search.js";

const PAUSE_MS = 250;
const form = document.getElementById("spec");
const otherProblems = document.getElementById("other-problems");
let shown = [];
let edits = 0;
let timer, checking;

function show(problems) {
  // Each remembers where it is shown, so that typing there takes it away.
  shown = problems = problems.map(({ field, cause, row }) => ({ field, cause, row }));
  problems = showSearchProblems(problems);
  for (const field of form.querySelectorAll("[data-kind]")) {
    const own = field.matches(":enabled") ? problems.filter((each) => `${each.inForm}.`.startsWith(`${field.name}.`)) : [];
    problems = problems.filter((each) => !own.includes(each));
    for (const each of own) each.place = field;
    field.nextElementSibling.textContent = [...new Set(own.map((each) => each.cause))].join("; ");
    field.ariaInvalid = own.length ? "true" : null;
    if (own.length) field.closest("details")?.setAttribute("open", "");
  }
  const marked = form.querySelectorAll("[aria-invalid]:enabled").length;
  const messages = problems.map((each) => [each.inForm, each.cause].filter(Boolean).join(": "));
  if (marked) messages.unshift(`Nothing was queued: ${marked === 1 ? "one field needs" : `${marked} fields need`} correcting.`);
  otherProblems.textContent = messages.join(" ");
  otherProblems.hidden = !messages.length;
}

/** All that the server finds wrong with a request, which queues nothing. Nothing if it does not answer. */
async function check([path, body]) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${root}/submit/problems${path}`, options).catch(() => null);
  return response?.ok ? (await response.json().catch(() => null))?.problems : undefined;
}

/** Shows the `problems` for which a request was not taken, and then any that lay behind them. */
export async function showProblems(problems, request) {
  const before = ++edits;
  const showAll = (found) => {
    show([...rowProblems(), ...found]);
    form.querySelector("[aria-invalid]:enabled")?.focus();
  };
  showAll(problems);
  // Making the environment comes last, and to fail at it again may take a minute.
  const isLastStage = form.elements.env.value.trim() && problems.some(({ field }) => /^(base\.)?env$/.test(field));
  const found = request && !isLastStage && (await check(request));
  if (found?.length > problems.length && edits === before) showAll(found);
}

/** After an edit of `target`. A mistake in one field may be mended in another, so the rest are checked again. */
export function reviewProblems(target, request) {
  const before = ++edits;
  clearTimeout(timer);
  if (!shown.length) return;
  const remaining = shown.filter((each) => each.field && !each.row && !each.place?.contains(target));
  show([...rowProblems().filter(({ row }) => shown.some((each) => each.row === row)), ...remaining]);
  timer = remaining.length && setTimeout(async () => {
    // One at a time, since each may make an environment.
    await checking;
    const found = edits === before && (await (checking = check(request)));
    if (!found || edits !== before) return;
    const stillHolding = found.filter(({ field }) => remaining.some((each) => each.field === field));
    show([...shown.filter((each) => each.row), ...stillHolding]);
  }, PAUSE_MS);
}
