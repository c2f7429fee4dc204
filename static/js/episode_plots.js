// The plots of an episode, one above another on a shared time axis, with each one's values at the pointer.

import { colour, escapeLabel, plot, style } from "./plot.js";

const PANEL = 84;
/** The gap above each plot, which holds its title. */
const TITLE = 30;
const AXIS = 40;
const DASHES = ["solid", "dash", "dot", "dashdot"];
const MAX_TICKS = 5;

export function formatValue(value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "string") return value;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(2).replace("-", "−");
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 }).replace("-", "−");
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

export function swatch(number, dash = 0) {
  const made = element("span", { className: `swatch ${["", "dashed", "dotted"][Math.min(dash, 2)]}` });
  made.style.color = `var(--colour-${number})`;
  return made;
}

/** Returns the levels of a series of whole numbers or of text, or undefined for a continuous one. */
function levelsOf({ id, lines }) {
  const values = [...new Set(lines.flatMap((line) => line.y))].filter((value) => value !== null);
  if (values.some((value) => typeof value === "string")) return values.map(String).sort();
  const isCount = id !== "lead" && !id.startsWith("sum:") && values.every(Number.isInteger);
  return isCount ? values.sort((a, b) => a - b) : undefined;
}

function yAxis(levels, domain, isEmpty) {
  const axis = { domain, fixedrange: true, gridcolor: style("grid"), zerolinecolor: style("line"), nticks: 6, tickformat: ",.6~g", ticksuffix: " ", visible: !isEmpty };
  if (typeof levels?.[0] === "string") {
    const every = Math.ceil(levels.length / MAX_TICKS);
    const tickvals = levels.map((_, at) => at).filter((at) => at % every === 0);
    return { ...axis, tickvals, ticktext: tickvals.map((at) => `${escapeLabel(levels[at], 7)} `), range: [-0.4, levels.length - 0.6], zeroline: false };
  }
  const isFew = levels?.length && levels.at(-1) - levels[0] < MAX_TICKS;
  return isFew ? { ...axis, dtick: 1, range: [levels[0] - 0.25, levels.at(-1) + 0.25] } : { ...axis, type: "linear" };
}

function traceOf(line, panel, levels, yaxis) {
  const color = colour(line.colour);
  const places = typeof levels?.[0] === "string" && new Map(levels.map((level, at) => [level, at]));
  const y = places ? line.y.map((value) => (value === null ? null : places.get(String(value)))) : line.y;
  // A point with no neighbour makes no line.
  const hasLonePoint = y.some((value, at) => value !== null && (y[at - 1] ?? null) === null && (y[at + 1] ?? null) === null);
  return {
    x: line.x,
    y,
    yaxis,
    mode: hasLonePoint || y.length <= 12 ? "lines+markers" : "lines",
    // The line behind is the wider one, so that it shows where the two agree.
    line: { color, width: line.colour === 1 ? 3.2 : 1.9, dash: DASHES[line.style % DASHES.length], shape: levels || panel.id.startsWith("action") ? "hvh" : "linear" },
    marker: { color, size: line.colour === 1 ? 7 : 5 },
    ...(line.isFilled && { fill: "tozeroy", fillcolor: colour(line.colour, 0.14) }),
    hoverinfo: "skip",
  };
}

/** Draws into `frame`. `onZoom` gets the range of steps that the user drags over, or undefined for all. */
export class EpisodePlots {
  constructor(frame, onZoom) {
    this.onZoom = onZoom;
    this.chart = element("div", { className: "stack", role: "img", tabIndex: 0 });
    this.titles = element("div", { className: "titles" });
    this.cursor = element("div", { className: "cursor", hidden: true }, element("span"));
    frame.append(this.chart, this.titles, this.cursor);
    for (const type of ["pointermove", "pointerdown"]) frame.addEventListener(type, (event) => this.point(event.clientX));
    frame.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && this.showValues());
  }

  get range() {
    return this.chart.layout?.xaxis.range;
  }

  async draw(panels, zoom) {
    const { chart } = this;
    const height = Math.max(panels.length, 1) * (PANEL + TITLE);
    const axes = {};
    const traces = panels.flatMap((panel, at) => {
      const top = 1 - (at * (PANEL + TITLE) + TITLE) / height;
      const [number, levels] = [at ? at + 1 : "", levelsOf(panel)];
      axes[`yaxis${number}`] = yAxis(levels, [Math.max(top - PANEL / height, 0), top], !panel.lines.length);
      return panel.lines.toReversed().map((line) => traceOf(line, panel, levels, `y${number}`));
    });
    this.last = Math.max(0, ...traces.map((trace) => trace.x.at(-1)));
    const range = zoom ?? [-0.5, this.last + 0.5];
    this.margin = { l: 56, r: 8, t: 0, b: AXIS, autoexpand: false };
    chart.style.height = `${height + AXIS}px`;
    chart.ariaLabel = `${panels.map((panel) => panel.title).join(", ")} against the step. Plus and minus zoom, and the arrows pan.`;
    const isNew = !chart.data;
    const x = { title: { text: "step", standoff: 4 }, range: [...range], anchor: "free", position: 0, automargin: false, ...(range[1] - range[0] < 12 && { dtick: 1 }) };
    const note = traces.length ? undefined : "Choose what to plot.";
    this.panels = panels;
    await plot(chart, traces, { x, note, more: { ...axes, height: height + AXIS, margin: this.margin, hovermode: false } });
    if (isNew && chart.data) {
      chart.on("plotly_relayout", (change) => {
        if (change["xaxis.autorange"]) this.onZoom(undefined);
        else if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) this.onZoom([...this.range]);
      });
    }
    this.showValues();
  }

  point(clientX) {
    if (!this.range) return;
    const box = this.chart.getBoundingClientRect();
    const [from, to] = this.range;
    const width = box.width - this.margin.l - this.margin.r;
    const step = Math.round(from + ((clientX - box.left - this.margin.l) / width) * (to - from));
    if (step < Math.max(from, 0) || step > Math.min(to, this.last)) return this.showValues();
    this.cursor.style.left = `${this.margin.l + ((step - from) / (to - from)) * width}px`;
    this.showValues(step);
  }

  /** Writes the titles. With a `step`, each has its lines' values there. */
  showValues(step) {
    this.cursor.hidden = step === undefined;
    this.cursor.firstChild.textContent = step?.toLocaleString("en") ?? "";
    const valueOf = (line) => element("span", {}, swatch(line.colour, line.style), line.player && `${line.player} `, formatValue(line.y[line.x.indexOf(step)]));
    const titleOf = ({ title, note, lines }) => {
      const name = element("span", { className: "name" }, element("code", {}, title), " ", element("span", { className: "muted" }, note));
      const row = element("div", {}, name, step !== undefined && element("span", { className: "values" }, ...lines.map(valueOf)));
      row.style.height = `${PANEL + TITLE}px`;
      return row;
    };
    this.titles.replaceChildren(...(this.panels ?? []).map(titleOf));
  }

  /** Downloads the plots as a PNG. It adds the titles and a legend, since the page's own are not in the picture. */
  savePng(title, sides) {
    if (!this.chart.data) return;
    const { data, layout } = structuredClone({ data: this.chart.data, layout: this.chart.layout });
    const place = { xref: "paper", yref: "paper", x: 0, xanchor: "left", yanchor: "bottom", showarrow: false };
    const topOf = (at) => layout[`yaxis${at ? at + 1 : ""}`].domain[1];
    const annotations = this.panels.map(({ title: name, note }, at) => ({ ...place, y: topOf(at), text: `<b>${escapeLabel(name)}</b> ${escapeLabel(note, 90)}` }));
    const keys = sides.map((side) => ({ x: [null], y: [null], mode: "lines", name: escapeLabel(side.name), line: { color: colour(side.colour), width: 3 } }));
    const more = { annotations, title: { text: escapeLabel(title, 120), x: 0.02 }, margin: { ...this.margin, t: 64, r: 24 }, showlegend: true, legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" } };
    const figure = { data: [...data.map((trace) => ({ ...trace, showlegend: false })), ...keys], layout: { ...layout, ...more } };
    return Plotly.downloadImage(figure, { format: "png", filename: title.replace(/[^\w.-]+/g, "-"), width: 1100, height: layout.height + 64, scale: 2 });
  }
}
