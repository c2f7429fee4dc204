// Dims a button while its request is in flight, and ignores further clicks on it.

const busy = new Set();

function markBusy() {
  for (const button of busy) button.ariaBusy = button.ariaDisabled = "true";
}

function release(button) {
  busy.delete(button);
  button.ariaBusy = button.ariaDisabled = null;
}

export const isBusy = (button) => busy.has(button);

/**
 * Runs `work`, unless the button is busy. If `work` returns `STAYS_BUSY`, the button stays busy until the next page.
 */
export async function whileBusy(button, work) {
  if (busy.has(button)) return;
  busy.add(button);
  markBusy();
  let result;
  try {
    result = await work();
  } finally {
    if (result !== STAYS_BUSY) release(button);
  }
}

export const STAYS_BUSY = Symbol("stays busy");

// Ignore the second click of a double click. The response to the first may already have put another button there.
const WRITE_BUTTONS = "button:is([data-method], [data-action], [data-choice]), form:not([data-auto-submit]) button:not([type=button])";
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest(WRITE_BUTTONS)) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
// A live update takes away attributes that the server did not render.
document.querySelector("main").addEventListener("patched", markBusy);
// Back may bring the page out of the browser's cache.
addEventListener("pageshow", ({ persisted }) => persisted && busy.forEach(release));
