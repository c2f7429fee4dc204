// Applies one action to many runs: asks for confirmation, sends the requests in batches, and describes the result.

import { api } from "./api.js";
import { pluralize } from "./forms.js";

const BATCH_SIZE = 100;
const PAST_TENSE = { cancel: "Cancelled", delete: "Deleted", tag: "Tagged", untag: "Untagged", move: "Moved" };
export const NO_SUCH_RUN = "there is no such run";

/** Asks before cancelling or deleting `count` runs, of which `offPage` are not on this page. */
export function confirmAction(action, count, offPage) {
  const runs = pluralize(count) + (offPage ? `, ${offPage.toLocaleString("en")} of them not on this page` : "");
  if (action === "cancel") return confirm(`Cancel ${runs}? A cancelled run cannot be resumed, but its weights stay.`);
  return action !== "delete" || confirm(`Delete ${runs}? Weights and metrics are removed, and this cannot be undone.`);
}

/** Returns the ids that are `done`, those that `failed` by cause, and the error that `stopped` the work, if any. */
export async function runBulkAction(action, ids, options, onProgress) {
  const result = { done: [], failed: new Map() };
  for (let start = 0; start < ids.length; start += BATCH_SIZE) {
    onProgress(`Done with ${start.toLocaleString("en")} of ${pluralize(ids.length)}. Leaving this page stops the rest.`);
    try {
      const { done, failed } = await api("/runs/bulk", { method: "POST", body: { action, ...options, runs: ids.slice(start, start + BATCH_SIZE) } });
      // A run of a sweep may take others along, in more than one batch.
      result.done = [...new Set([...result.done, ...done])];
      for (const { cause, runs } of failed) result.failed.set(cause, [...(result.failed.get(cause) ?? []), ...runs]);
    } catch (error) {
      return { ...result, stopped: `Stopped with ${pluralize(ids.length - start)} to go: ${error.message}` };
    }
  }
  return result;
}

export function describeResult(action, { done, failed, stopped }) {
  const refusals = [...failed].map(([cause, runs]) => `${pluralize(runs.length)} not ${PAST_TENSE[action].toLowerCase()}: ${cause}.`);
  return [done.length && `${PAST_TENSE[action]} ${pluralize(done.length)}.`, ...refusals, stopped].filter(Boolean).join("\n");
}
