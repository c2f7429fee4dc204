// Downloads the selected runs as a CSV file, in the table's columns and order.

import { api, root } from "./api.js";

/** How many ids go into one request, so that its URL is short enough for any proxy. */
const IDS_AT_ONCE = 50;

async function csvOf(query, ids) {
  const response = await fetch(`${root}/api/v1/runs${query}&runs=${ids.map(encodeURIComponent).join(",")}`).catch(() => null);
  if (!response?.ok) throw new Error((await response?.json().catch(() => null))?.detail ?? "The server is not answering.");
  return response.text();
}

/** Saves the file. `order` and `csv` are the query strings for the ids and the rows. Returns how many runs are gone. */
export async function downloadRuns(selected, { order, csv }) {
  const ids = (await api(`/run-ids${order}`)).runs.filter((id) => selected.has(id));
  if (!ids.length) throw new Error("The selected runs no longer exist.");
  const header = await csvOf(`${csv}&limit=0`, []);
  const pieces = [header];
  for (let at = 0; at < ids.length; at += IDS_AT_ONCE) {
    pieces.push((await csvOf(csv, ids.slice(at, at + IDS_AT_ONCE))).slice(header.length));
  }
  const href = URL.createObjectURL(new Blob(pieces, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "runs.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return selected.size - ids.length;
}
