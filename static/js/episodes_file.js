// The entry point of the file that `rlboard trace` writes. Its traces are in the file, and its view is in the URL's hash.

import { EpisodeView } from "./episode_view.js";

const { listed, numbers, traces, series } = JSON.parse(document.getElementById("content").textContent);
const alone = { ...listed, beside: null, warnings: [], episodes: listed.episodes.map((row) => ({ ...row, difference: null })) };
if (listed.beside) listed.choices = alone.choices = [listed.beside];
const csvUrls = [];

function query() {
  const params = new URLSearchParams(location.hash.slice(1));
  if (!params.has("episode")) params.set("episode", numbers[0]);
  if (!params.has("series")) for (const id of series) params.append("series", id);
  return params;
}

async function trace(run, episode) {
  const whole = traces.find((candidate) => candidate.run === run);
  const episodes = whole?.episodes.filter((played) => played.episode === Number(episode));
  if (!episodes?.length) throw new Error(`This file does not hold episode ${episode}`);
  return { ...whole, episodes, rows: whole.rows.filter((row) => row[0] === Number(episode)) };
}

/** Formats a cell as the server does: text is quoted, and cannot be taken for a formula. */
const csvCell = (cell) => (typeof cell === "string" ? `"${cell.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"` : (cell ?? ""));

function csv({ trace: { columns, rows }, colour }) {
  const text = [columns, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  if (csvUrls[colour]) URL.revokeObjectURL(csvUrls[colour]);
  return (csvUrls[colour] = URL.createObjectURL(new Blob([text], { type: "text/csv" })));
}

const view = new EpisodeView(document.getElementById("episodes"), {
  query,
  go: (params) => (location.hash = String(params)),
  list: async (beside) => (beside === "none" ? alone : listed),
  trace,
  holds: (episode) => numbers.includes(episode),
  csv,
});

const dark = matchMedia("(prefers-color-scheme: dark)");
function followTheme() {
  document.documentElement.dataset.theme = dark.matches ? "dark" : "light";
  document.dispatchEvent(new Event("themechange"));
}
dark.addEventListener("change", followTheme);
followTheme();
addEventListener("hashchange", () => view.update());
view.update();
