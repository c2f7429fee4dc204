// Elements with `data-figure`: lines and points that the server has laid out, as on a sweep's page.

import { asText, colour, plot } from "./plot.js";

const drawn = new Map();
const GREY = 6;

function trace({ x, y, name, colour: number = GREY, kind }, axes) {
  const color = number < 0 ? colour(GREY, 0.35) : colour(number, kind === "winner" ? 0.22 : 1);
  const plain = (values) => values.map((value) => (typeof value === "string" ? asText(value, 24) : value));
  const looks = {
    winner: { mode: "lines", line: { color, width: 11, shape: "hv" }, hoverinfo: "skip" },
    points: { mode: "markers", marker: { color, size: 7, opacity: 0.8 } },
    arrows: {
      mode: "lines+markers",
      line: { color, width: 1.4 },
      marker: { color, symbol: "arrow", angleref: "previous", size: y.map((_, at) => (at % 3 === 1 ? 11 : 0)) },
    },
  };
  const hovertemplate = `${asText(name)}<br>${asText(axes.x.title)} %{x}<br>${asText(axes.y.title)} %{y}<extra></extra>`;
  const line = { mode: "lines", line: { color, width: 1.6, shape: "hv" } };
  return { x: plain(x), y: plain(y), name: asText(name), ...(kind !== "winner" && { hovertemplate }), ...(looks[kind] ?? line) };
}

function axis({ title, categories, log, decades, lanes }, isTitled) {
  const settings = { title: { text: isTitled ? asText(title) : "", standoff: 4 } };
  if (categories) {
    const categoryarray = categories.map((each) => asText(each, 24));
    return { ...settings, type: "category", categoryarray, range: [-0.5, categories.length - 0.5] };
  }
  if (lanes) return { ...settings, range: [lanes - 0.5, -0.5], dtick: Math.ceil(lanes / 24), showgrid: false };
  if (title === "steps") return settings;
  return { ...settings, tickformat: "~g", hoverformat: "~g", ...(log && { type: "log", ...(decades >= 2 && { dtick: Math.ceil(decades / 4) }) }) };
}

function draw(element) {
  const figure = JSON.parse(element.dataset.figure);
  const y = axis(figure.y, figure.y.lanes || figure.x.title !== "steps");
  plot(element, figure.traces.map((each) => trace(each, figure)), { x: axis(figure.x, true), y });
}

/** Call whenever the page's elements may have changed, and with `again` if its colours have. */
export function syncFigures(again = false) {
  for (const element of drawn.keys()) {
    if (element.isConnected) continue;
    Plotly.purge(element);
    drawn.delete(element);
  }
  for (const element of document.querySelectorAll("[data-figure]")) {
    if (again || drawn.get(element) !== element.dataset.figure) draw(element);
    drawn.set(element, element.dataset.figure);
  }
}
