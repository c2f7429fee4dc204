// What every Plotly chart shares: colours from the style sheet, a plain layout, and safe labels.

import { root } from "./api.js";

export const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const isTouch = matchMedia("(pointer: coarse)");
let loading;

/** Loads Plotly once. The library is several megabytes, so only a page with a chart fetches it. */
export function loadPlotly() {
  // A file that stands alone has it already.
  if (window.Plotly) loading ??= Promise.resolve();
  return (loading ??= new Promise((resolve) => {
    const attempt = () => {
      const script = document.createElement("script");
      script.src = `${root}/static/plotly.min.js?v=${document.body.dataset.version}`;
      script.onload = resolve;
      script.onerror = () => {
        script.remove();
        setTimeout(attempt, 2000);
      };
      document.head.append(script);
    };
    attempt();
  }));
}

export const colour = (number, alpha = 1) => {
  const hex = style(`colour-${number % 8}`);
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${red},${green},${blue},${alpha})`;
};

/** Shortens and escapes a label. Plotly reads some HTML in labels, and `%{...}` in hover text. */
export function escapeLabel(label, most = 60) {
  const short = label.length > most ? `${label.slice(0, most - 1)}…` : label;
  return short.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Wraps a mark's label into at most four short lines. */
const labelLines = (label) => label.match(/\S.{0,23}(\s+|$)|\S{24}/g)?.slice(0, 4) ?? [];

/**
 * Returns a labelled line across the chart, at an `x` or at a `y`. The label is on the side towards `middle`. A
 * vertical line starts below the labels of the `earlier` marks, so that it crosses none of them.
 */
function markShape({ x, y, label }, earlier, middle, height, [low, high] = []) {
  const linesAbove = earlier.filter((mark) => mark.x !== undefined).flatMap((mark) => labelLines(mark.label)).length;
  const top = 1 - ((linesAbove % 8) * 15) / Math.max(height - 50, 150);
  const where = x === undefined ? { xref: "paper", x0: 0, x1: 1, y0: y, y1: y } : { yref: "paper", y0: 0, y1: top, x0: x, x1: x };
  const place = x === undefined
    ? { textposition: "start", xanchor: "left", yanchor: y < (low + high) / 2 ? "bottom" : "top" }
    : { textposition: "end", xanchor: x < middle ? "left" : "right" };
  return {
    type: "line",
    ...where,
    line: { color: style("muted"), width: 1, dash: "dash" },
    label: { text: labelLines(label).map((line) => escapeLabel(line)).join("<br>"), textangle: 0, yanchor: "top", ...place },
  };
}

/** Draws a chart. The user's zoom is kept while `revision` stays the same. `note` is written across the chart, and `more` adds to the layout. */
export async function plot(element, traces, { x = {}, y = {}, legend = false, marks = [], note, revision, more } = {}) {
  await loadPlotly();
  if (!element.isConnected) return;
  const axis = { gridcolor: style("grid"), zeroline: false, automargin: true };
  const ends = [...traces.flatMap((trace) => [trace.x[0], trace.x.at(-1)]), ...marks.map((mark) => mark.x)].filter(Number.isFinite);
  const middle = (Math.min(...ends) + Math.max(...ends)) / 2;
  const heights = marks.length ? [...traces.flatMap((trace) => trace.y ?? []), ...marks.map((mark) => mark.y)].filter(Number.isFinite) : [];
  const yRange = heights.reduce(([low, high], height) => [Math.min(low, height), Math.max(high, height)], [Infinity, -Infinity]);
  const layout = {
    uirevision: revision,
    margin: { l: 44, r: 12, t: 8, b: 34 },
    paper_bgcolor: style("card"),
    plot_bgcolor: style("card"),
    font: { color: style("muted"), size: 11, family: getComputedStyle(document.body).fontFamily },
    xaxis: { ...axis, exponentformat: "SI", hoverformat: ",d", visible: !note, ...x },
    yaxis: { ...axis, tickformat: ",~g", ticksuffix: " ", visible: !note, ...y },
    shapes: marks.map((mark, number) => markShape(mark, marks.slice(0, number), middle, element.clientHeight, yRange)),
    annotations: note ? [{ text: note, xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false }] : [],
    hovermode: "closest",
    hoverdistance: 40,
    hoverlabel: { bgcolor: style("card"), bordercolor: style("muted"), font: { color: style("text"), size: 12 }, align: "left" },
    // A finger that is dragged over a chart means to scroll the page.
    dragmode: isTouch.matches ? false : "zoom",
    showlegend: legend,
    legend: { orientation: "h", x: 0, y: -0.2, yanchor: "top", traceorder: "normal" },
    ...more,
  };
  const config = { responsive: true, displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: "autosize" };
  await Plotly.react(element, traces, layout, config);
}

export function erase(element) {
  if (element.data) Plotly.purge(element);
}

/** Downloads the chart as a PNG. It adds a title and a legend, since the page's own are not in the picture. */
export function savePng(element, name) {
  if (!element.data) return;
  const { data, layout } = structuredClone({ data: element.data, layout: element.layout });
  const legend = { ...layout.legend, y: -0.12 };
  const titled = { title: { text: escapeLabel(name, 120), x: 0.02 }, margin: { l: 60, r: 24, t: 48, b: 48 }, font: { ...layout.font, size: 13 } };
  const showlegend = data.filter((trace) => trace.name && trace.showlegend !== false).length <= 24;
  const options = { format: "png", filename: name.replace(/[^\w.-]+/g, "-"), width: 960, height: 600, scale: 2 };
  return Plotly.downloadImage({ data, layout: { ...layout, ...titled, legend, showlegend } }, options);
}
