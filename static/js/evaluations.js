// The form that scores runs again on one task.

import { api, inProject, parseInteger, queryString, root } from "./api.js";
import { STAYS_BUSY, whileBusy } from "./busy.js";

const form = document.getElementById("evaluation");
const JSON_FIELDS = ["env_kwargs", "test_options", "info"];
const TASK_FIELDS = ["episodes", "opponent", ...JSON_FIELDS];

const isKnownName = () => JSON.parse(form.dataset.names).includes(form.elements.name.value.trim());

/** A name that is in use brings its own task, so the task's fields are switched off. */
function followName() {
  for (const name of TASK_FIELDS) form.elements[name].disabled = isKnownName();
  document.getElementById("known-name").hidden = !isKnownName();
}

/** Returns the request's body, and the problems that can be found without the server. */
function readForm() {
  const fields = new FormData(form);
  const body = { name: fields.get("name").trim(), runs: fields.getAll("runs") };
  const problems = [];
  if (!body.name) problems.push({ field: "name", cause: "is required" });
  if (!body.runs.length) problems.push({ field: "runs", cause: "tick at least one" });
  if (fields.get("episodes")?.trim()) body.episodes = parseInteger(fields.get("episodes"));
  if (fields.get("opponent")?.trim()) body.opponent = fields.get("opponent").trim();
  for (const field of JSON_FIELDS.filter((name) => fields.get(name)?.trim())) {
    try {
      body[field] = JSON.parse(fields.get(field));
    } catch (error) {
      problems.push({ field, cause: `is not valid JSON: ${error.message}` });
    }
  }
  return { body, problems };
}

function showProblems(problems) {
  const inWords = ({ field, cause }, place) => (field && field !== place ? `${field}: ${cause}` : cause);
  for (const name of ["name", ...TASK_FIELDS]) {
    const input = form.elements[name];
    const own = input.disabled ? [] : problems.filter(({ field }) => `${field}.`.startsWith(`${name}.`));
    problems = problems.filter((problem) => !own.includes(problem));
    input.nextElementSibling.textContent = own.map((problem) => inWords(problem, name)).join("; ");
    input.ariaInvalid = own.length ? "true" : null;
    if (own.length) input.closest("details")?.setAttribute("open", "");
  }
  const others = document.getElementById("other-problems");
  others.textContent = problems.map((problem) => inWords(problem)).join(" ");
  others.hidden = !problems.length;
  form.querySelector("[aria-invalid]")?.focus();
}

async function send() {
  const { body, problems } = readForm();
  const queued = document.getElementById("queued");
  queued.hidden = true;
  showProblems(problems);
  if (problems.length) return;
  let answer;
  try {
    answer = await api("/evaluations", { method: "POST", body });
  } catch (error) {
    showProblems(error.problems?.length ? error.problems : [{ cause: error.message }]);
    return;
  }
  const ranking = inProject(`${root}/${queryString({ env: answer.env, rank_by: `${answer.name}/return` })}`);
  if (!answer.warnings.length) {
    location.assign(ranking);
    return STAYS_BUSY;
  }
  queued.querySelector("span").textContent = ["Queued.", ...answer.warnings].join(" ");
  queued.querySelector("a").href = ranking;
  queued.hidden = false;
}

if (form) {
  form.elements.name.addEventListener("input", followName);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(form.querySelector("button"), send);
  });
  followName();
}
