// Charts whose points are embedded in the page: `data-figure` on a sweep's page, and `data-profiles` on Aggregate.

import { colour, erase, escapeLabel, plot, savePng } from "./plot.js";
import { profileTraces } from "./traces.js";
import { rangeAfterKey } from "./zoom.js";

const drawn = new Map();
const GREY = 6;

function trace({ x, y, name, colour: number = GREY, kind }, axes) {
  const color = number < 0 ? colour(GREY, 0.35) : colour(number, kind === "winner" ? 0.22 : 1);
  const plain = (values) => values.map((value) => (typeof value === "string" ? escapeLabel(value, 24) : value));
  const styles = {
    winner: { mode: "lines", line: { color, width: 11, shape: "hv" }, hoverinfo: "skip" },
    points: { mode: "markers", marker: { color, size: 7, opacity: 0.8 } },
    arrows: {
      mode: "lines+markers",
      line: { color, width: 1.4 },
      marker: { color, symbol: "arrow", angleref: "previous", size: y.map((_, at) => (at % 3 === 1 ? 11 : 0)) },
    },
  };
  const hovertemplate = `${escapeLabel(name)}<br>${escapeLabel(axes.x.title)} %{x}<br>${escapeLabel(axes.y.title)} %{y}<extra></extra>`;
  const line = { mode: "lines", line: { color, width: 1.6, shape: "hv" } };
  return { x: plain(x), y: plain(y), name: escapeLabel(name), ...(kind !== "winner" && { hovertemplate }), ...(styles[kind] ?? line) };
}

function axis({ title, categories, log, decades, lanes }, isTitled) {
  const settings = { title: { text: isTitled ? escapeLabel(title) : "", standoff: 4 } };
  if (categories) {
    const categoryarray = categories.map((category) => escapeLabel(category, 24));
    return { ...settings, type: "category", categoryarray, range: [-0.5, categories.length - 0.5] };
  }
  if (lanes) return { ...settings, range: [lanes - 0.5, -0.5], dtick: Math.ceil(lanes / 24), showgrid: false };
  if (title === "steps") return settings;
  return { ...settings, tickformat: "~g", hoverformat: "~g", ...(log && { type: "log", ...(decades >= 2 && { dtick: Math.ceil(decades / 4) }) }) };
}

function figurePlot(figure) {
  const y = axis(figure.y, figure.y.lanes || figure.x.title !== "steps");
  return [figure.traces.map((series) => trace(series, figure)), { x: axis(figure.x, true), y }];
}

function profilesPlot(rows) {
  const x = { title: { text: "score", standoff: 4 }, tickformat: "~g" };
  const y = { title: { text: "share of runs above it" }, tickformat: ".0%" };
  return [rows.flatMap(profileTraces), { legend: true, x, y }];
}

const sourceOf = (element) => element.dataset.figure ?? element.dataset.profiles;

function draw(element) {
  const [traces, options] = ("figure" in element.dataset ? figurePlot : profilesPlot)(JSON.parse(sourceOf(element)));
  if (element.movedTo) options.x = { ...options.x, range: [...element.movedTo], autorange: false };
  return plot(element, traces, { ...options, revision: element.revision });
}

/** Zooms to a range on the x axis. With no range, zooms out fully. */
function moveTo(element, range) {
  element.movedTo = range;
  element.revision++;
  element.toggleAttribute("data-zoomed", Boolean(range));
  draw(element);
}

async function start(element) {
  element.revision = 1;
  await draw(element);
  element.on?.("plotly_relayout", (change) => {
    const keys = Object.keys(change).join();
    if (keys.includes("xaxis.")) element.movedTo = undefined;
    if (keys.includes("axis.")) element.toggleAttribute("data-zoomed", !keys.includes("autorange"));
  });
  element.addEventListener("png", () => savePng(element, element.ariaLabel));
  element.addEventListener("unzoom", () => moveTo(element, undefined));
  element.addEventListener("move", ({ detail }) => moveTo(element, rangeAfterKey(detail, element.layout.xaxis.range)));
}

/** Creates, updates and removes figures. Call it after the page changes, and with `force` after the theme does. */
export function syncFigures(force = false) {
  for (const element of drawn.keys()) {
    if (element.isConnected) continue;
    erase(element);
    drawn.delete(element);
  }
  for (const element of document.querySelectorAll("[data-figure], [data-profiles]")) {
    if (!drawn.has(element)) start(element);
    else if (force || drawn.get(element) !== sourceOf(element)) draw(element);
    drawn.set(element, sourceOf(element));
  }
}
