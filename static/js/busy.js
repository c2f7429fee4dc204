// A button whose request is under way shows that, and does nothing more until it is over.

const busy = new Set();

function mark() {
  for (const button of busy) button.ariaBusy = button.ariaDisabled = "true";
}

function release(button) {
  busy.delete(button);
  button.ariaBusy = button.ariaDisabled = null;
}

export const isBusy = (button) => busy.has(button);

/** Runs `work`, unless the button is busy. If that gives `STAYS_BUSY`, the button waits for the next page. */
export async function once(button, work) {
  if (busy.has(button)) return;
  busy.add(button);
  mark();
  let outcome;
  try {
    outcome = await work();
  } finally {
    if (outcome !== STAYS_BUSY) release(button);
  }
}

export const STAYS_BUSY = Symbol("stays busy");

// The answer to the first click of two may come before the second, and put another button in its place.
const CHANGING = "button:is([data-method], [data-action], [data-choice]), form:not([data-auto-submit]) button:not([type=button])";
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest(CHANGING)) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
// A live update takes away attributes that the server did not render.
document.querySelector("main").addEventListener("patched", mark);
// Back may bring the page out of the browser's cache.
addEventListener("pageshow", ({ persisted }) => persisted && busy.forEach(release));
