// Downloads the selected runs as a file, in the table's columns and order.

import { api, root } from "./api.js";

/** How many ids go into one request, so that its URL is short enough for any proxy. */
const IDS_AT_ONCE = 50;
const FILES = { csv: ["text/csv", "csv"], markdown: ["text/markdown", "md"], latex: ["application/x-tex", "tex"] };

async function textOf(query, ids) {
  const response = await fetch(`${root}/api/v1/runs${query}&runs=${ids.map(encodeURIComponent).join(",")}`).catch(() => null);
  if (!response?.ok) throw new Error((await response?.json().catch(() => null))?.detail ?? "The server is not answering.");
  return response.text();
}

async function piecesOfCsv(query, ids) {
  const header = await textOf(`${query}&limit=0`, []);
  const pieces = [header];
  for (let at = 0; at < ids.length; at += IDS_AT_ONCE) {
    pieces.push((await textOf(query, ids.slice(at, at + IDS_AT_ONCE))).slice(header.length));
  }
  return pieces;
}

/**
 * Saves the file. `order` and `table` are the query strings for the ids and the rows. Returns how many runs are gone.
 * Only CSV can be joined from pieces, so the ids for another format must fit in one link.
 */
export async function downloadRuns(selected, format, { order, table }) {
  const ids = (await api(`/run-ids${order}`)).runs.filter((id) => selected.has(id));
  if (!ids.length) throw new Error("The selected runs no longer exist.");
  const query = `${table}&format=${format}`;
  const pieces = format === "csv" ? await piecesOfCsv(query, ids) : [await textOf(query, ids)];
  const [type, suffix] = FILES[format];
  const href = URL.createObjectURL(new Blob(pieces, { type }));
  Object.assign(document.createElement("a"), { href, download: `runs.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return selected.size - ids.length;
}
