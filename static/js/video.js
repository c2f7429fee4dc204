// The GIF on a run's page. Live updates change only the card's attributes, so they never restart it.

import { root } from "./api.js";

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
const label = "The best policy, playing one episode";
const formatStep = (step) => Number(step).toLocaleString("en");

/** Fetches the GIF, and retries while the server answers that it is busy. */
async function fetchGif(card) {
  while (card.isConnected) {
    const response = await fetch(`${root}/api/v1${card.dataset.video}`).catch(() => null);
    if (!response) throw new Error("The server is not answering.");
    if (response.ok) return { blob: await response.blob(), step: response.headers.get("X-Step") };
    const detail = (await response.json().catch(() => null))?.detail ?? response.statusText;
    if (response.status !== 429) throw new Error(detail.charAt(0).toUpperCase() + detail.slice(1));
    await new Promise((resume) => setTimeout(resume, 1000 * (Number(response.headers.get("Retry-After")) || 5)));
  }
  throw new Error("The run is gone.");
}

/** Returns a canvas with the first frame, which stands in for a paused GIF. */
function stillOf(image) {
  const still = Object.assign(document.createElement("canvas"), { width: image.naturalWidth, height: image.naturalHeight });
  still.setAttribute("role", "img");
  still.setAttribute("aria-label", `${label}: the first frame`);
  still.getContext("2d").drawImage(image, 0, 0);
  return still;
}

/** Sets up a video card. Returns the function to call when the card's attributes change. */
function player(card) {
  const parts = Object.fromEntries([...card.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
  let shown, failure;
  let loading = false;
  let playing = !reducedMotion.matches;

  function describe() {
    if (loading) return "The video is being made. That takes from a few seconds to a minute or so.";
    if (shown) return `One episode with seed 0, by the weights of step ${formatStep(shown.step)}.`;
    return "The best weights change as the run trains, so their video is made when you ask.";
  }

  function draw() {
    const text = failure ?? describe();
    if (parts.status.textContent !== text) parts.status.textContent = text;
    parts.status.className = failure ? "notice" : loading ? "muted making" : "muted";
    parts.load.hidden = loading || (!failure && shown?.step === card.dataset.step);
    parts.load.textContent = failure ? "Try again" : shown ? "Show the newest best" : "Show video";
    parts.toggle.textContent = playing ? "Stop" : "Play";
    parts.toggle.hidden = parts.save.hidden = parts.screen.hidden = !shown;
    const picture = playing ? shown?.image : shown?.still;
    if (picture && !picture.isConnected) parts.screen.replaceChildren(picture);
  }

  async function load() {
    [loading, failure] = [true, undefined];
    draw();
    try {
      const { blob, step } = await fetchGif(card);
      const image = Object.assign(new Image(), { src: URL.createObjectURL(blob), alt: label });
      await new Promise((resolve, reject) => {
        image.onload = resolve;
        image.onerror = () => reject(new Error("The browser could not read the GIF."));
      });
      if (shown) URL.revokeObjectURL(shown.image.src);
      shown = { image, still: stillOf(image), step };
      parts.save.href = image.src;
    } catch (error) {
      failure = error.message;
    }
    loading = false;
    draw();
  }

  function play(wanted) {
    playing = wanted;
    draw();
  }

  parts.load.addEventListener("click", load);
  parts.toggle.addEventListener("click", () => play(!playing));
  reducedMotion.addEventListener("change", () => play(!reducedMotion.matches));
  return () => (card.dataset.ended === "true" && !(shown || failure || loading) ? load() : draw());
}

const players = new WeakMap();

function sync() {
  for (const card of document.querySelectorAll("[data-video]")) {
    if (!players.has(card)) players.set(card, { update: player(card) });
    const found = players.get(card);
    const facts = `${card.dataset.step} ${card.dataset.ended}`;
    if (found.facts === facts) continue;
    found.facts = facts;
    found.update();
  }
}

const changes = { subtree: true, childList: true, attributeFilter: ["data-step", "data-ended"] };
new MutationObserver(sync).observe(document.querySelector("main"), changes);
sync();
