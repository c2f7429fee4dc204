// Asks what a study may cost, while its spec is being edited. The same request finds every mistake in it.

import { root } from "./api.js";

const DEBOUNCE_MS = 300;

async function ask(spec) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(spec) };
  const response = await fetch(`${root}/api/v1/studies/cost`, options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return { cost: answer, problems: [] };
  return { problems: problemsOf({ problems: answer?.problems, message: answer?.detail ?? "The server is not answering." }) };
}

/** The mistakes that an error names, each with its `field` and `cause`. */
export const problemsOf = ({ problems, message }) => (problems?.length ? problems : [{ field: "", cause: message }]);

/**
 * Returns a function to call with each new spec. `show` gets `{cost, problems}` for the newest only. Requests go one at
 * a time, since each may make an environment.
 */
export function costWatcher(show) {
  let newest, timer, asking;
  return (spec, delay = DEBOUNCE_MS) => {
    const own = (newest = {});
    clearTimeout(timer);
    if (!spec) return;
    timer = setTimeout(async () => {
      await asking;
      const answer = own === newest && (await (asking = ask(spec)));
      if (own === newest) show(answer);
    }, delay);
  };
}

/** Sets an element's text, and hides it if there is none. */
export function say(element, text) {
  element.textContent = text;
  element.hidden = !text;
}
