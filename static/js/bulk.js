// One action on many runs: the question before it, its requests, and the report after it.

import { api } from "./api.js";
import { counted } from "./forms.js";

const BATCH = 100;
const PAST = { cancel: "Cancelled", delete: "Deleted", tag: "Tagged", untag: "Untagged" };
export const GONE = "there is no such run";

/** `unseen` of them are not on this page. */
export function mayDo(action, count, unseen) {
  const runs = counted(count) + (unseen ? `, ${unseen.toLocaleString("en")} of them not on this page` : "");
  if (action === "cancel") return confirm(`Cancel ${runs}? A cancelled run cannot be resumed, but its weights stay.`);
  return action !== "delete" || confirm(`Delete ${runs}? Weights and metrics are removed, and this cannot be undone.`);
}

/** Gives the ids that it was done to, those that refused by cause, and the error that ended it, if any did. */
export async function carryOut(action, ids, tags, onProgress) {
  const outcome = { done: [], failed: new Map() };
  for (let start = 0; start < ids.length; start += BATCH) {
    onProgress(`Done with ${start.toLocaleString("en")} of ${counted(ids.length)}. Leaving this page stops it.`);
    try {
      const { done, failed } = await api("/runs/bulk", { method: "POST", body: { action, tags, runs: ids.slice(start, start + BATCH) } });
      outcome.done.push(...done);
      for (const { cause, runs } of failed) outcome.failed.set(cause, [...(outcome.failed.get(cause) ?? []), ...runs]);
    } catch (error) {
      return { ...outcome, stopped: `Stopped with ${counted(ids.length - start)} to go: ${error.message}` };
    }
  }
  return outcome;
}

export function report(action, { done, failed, stopped }) {
  const refusals = [...failed].map(([cause, runs]) => `${counted(runs.length)} not ${PAST[action].toLowerCase()}: ${cause}.`);
  return [done.length && `${PAST[action]} ${counted(done.length)}.`, ...refusals, stopped].filter(Boolean).join("\n");
}
