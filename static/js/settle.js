// The dialog behind "Settle it with a study". It says what the study may cost, starts it, and opens its page.

import { api, homeOf, inProject, parseValue, queryString, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";
import { costWatcher, problemsOf, say } from "./study_costs.js";

const dialog = document.getElementById("settle");
const form = dialog.querySelector("form");
const { margin } = form.elements;
const start = form.querySelector("[type=submit]");
const part = (name) => dialog.querySelector(`[data-part=${name}]`);
// The tie as it was at the click. The board may change while the dialog is open.
let tie;
let hasCost = false;

const readSpec = () => (margin.value.trim() ? { ...tie.spec, margin: parseValue(margin.value.trim()) } : tie.spec);

function showProblems(problems) {
  const isOfMargin = ({ field }) => field.startsWith("margin");
  const ofMargin = problems.filter(isOfMargin);
  margin.nextElementSibling.textContent = ofMargin.map(({ cause }) => cause).join("; ");
  margin.ariaInvalid = ofMargin.length ? "true" : null;
  const inWords = ({ field, cause }) => [tie.rows[field.match(/^variants\.(\d+)/)?.[1]] ?? field, cause].filter(Boolean).join(": ");
  say(part("error"), problems.filter((problem) => !isOfMargin(problem)).map(inWords).join(" "));
}

const askCost = costWatcher(({ cost, problems }) => {
  hasCost = Boolean(cost);
  start.ariaDisabled = hasCost ? null : "true";
  say(part("cost"), cost?.text ?? "");
  say(part("warnings"), cost?.warnings.join(" ") ?? "");
  showProblems(problems);
});

function refresh(delay) {
  hasCost = false;
  start.ariaDisabled = "true";
  say(part("cost"), "Working out what it may cost…");
  showProblems([]);
  part("form").href = inProject(`${root}/submit/study${queryString({ spec: JSON.stringify(readSpec()) })}`);
  askCost(readSpec(), delay);
}

document.querySelector("main").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-settle]");
  if (!button) return;
  const clicked = JSON.parse(button.dataset.settle);
  if (JSON.stringify(clicked.spec) !== JSON.stringify(tie?.spec)) form.reset();
  tie = clicked;
  part("rows").replaceChildren(...tie.rows.map((label) => Object.assign(document.createElement("li"), { textContent: label })));
  say(part("notes"), tie.notes.join(" "));
  say(part("warnings"), "");
  refresh(0);
  dialog.showModal();
});
margin.addEventListener("input", () => refresh());
part("close").addEventListener("click", () => dialog.close());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  // Nothing starts before its cost has been shown.
  if (!hasCost) return;
  whileBusy(start, async () => {
    try {
      const study = await api("/studies", { method: "POST", body: readSpec() });
      dialog.close();
      location.assign(inProject(`${root}/studies/${study.id}`, homeOf(study)));
      return STAYS_BUSY;
    } catch (error) {
      showProblems(problemsOf(error));
    }
  });
});
