// The card "Inside an episode" on a run's page. It asks for nothing until it is in view, since playing takes a process.

import { queryString, root } from "./api.js";
import { EpisodeView } from "./episode_view.js";
import { navigate } from "./navigation.js";

const main = document.querySelector("main");
const MAX_KEPT = 40;
const VIEW = ["episode", "beside", "series"];
const query = () => new URLSearchParams(location.search);
const pathOf = (run, route, params) => `${root}/api/v1/runs/${encodeURIComponent(run)}/${route}${queryString(params)}`;

/** Fetches JSON, and retries while the server answers that it is busy. */
async function fetchWhenReady(url) {
  for (;;) {
    const response = await fetch(url).catch(() => null);
    if (!response) throw new Error("The server is not answering.");
    const answer = await response.json().catch(() => null);
    if (response.ok && answer) return answer;
    if (response.status !== 429) throw new Error(answer?.detail ?? `The server answered ${response.status}.`);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

/** Sets up a card. Returns the function to call when the URL or the card's attributes may have changed. */
function setUp(card) {
  const answers = new Map();
  function get(url) {
    if (!answers.has(url)) {
      if (answers.size >= MAX_KEPT) answers.delete(answers.keys().next().value);
      answers.set(url, fetchWhenReady(url));
      answers.get(url).catch(() => answers.delete(url));
    }
    return answers.get(url);
  }
  const view = new EpisodeView(card, {
    query,
    go(params) {
      navigate(params);
      view.update();
    },
    list: (beside) => get(pathOf(card.dataset.episodes, "episodes", beside ? { beside } : {})),
    trace: (run, episode) => get(pathOf(run, "trace", { episode })),
    holds: () => true,
    csv: (side) => pathOf(side.id, "trace", { episode: side.episode.episode, format: "csv" }),
  });
  const { start, note } = view.parts;
  const isLinked = VIEW.some((name) => query().has(name));
  let shown;
  let isSeen = false;
  const facts = () => `${card.dataset.step} ${card.dataset.ended}`;

  function show() {
    shown = facts();
    answers.clear();
    view.update(true);
    sync();
  }

  function sync() {
    const hasEnded = card.dataset.ended === "true";
    if (shown !== facts() && ((hasEnded && isSeen) || (isLinked && !shown))) return show();
    start.hidden = hasEnded || shown === facts();
    start.textContent = shown ? "Show the newest best" : "Show an episode";
    note.hidden = Boolean(shown) || hasEnded;
    if (shown) view.update();
  }

  start.addEventListener("click", show);
  new IntersectionObserver((entries) => {
    isSeen ||= entries.some((entry) => entry.isIntersecting);
    sync();
  }).observe(card);
  if (isLinked && !location.hash) card.scrollIntoView();
  return sync;
}

const cards = new WeakMap();

function syncCards() {
  for (const card of main.querySelectorAll("[data-episodes]")) {
    if (!cards.has(card)) cards.set(card, setUp(card));
    cards.get(card)();
  }
}

main.addEventListener("patched", syncCards);
syncCards();
