// Learning curves. Each element with `data-chart` subscribes to its curves, and is redrawn while it is in view.

import { queryString } from "./api.js";
import { applyHighlight, highlightOnHover } from "./highlight.js";
import { watch } from "./live.js";
import { erase, loadPlotly, plot, savePng } from "./plot.js";
import { xAxis, yAxis } from "./axes.js";
import { curveTraces } from "./traces.js";
import { rangeAfterKey, setZoom, zoomOf } from "./zoom.js";

const MAX_STEP = 2 ** 53;
/** How many points a zoomed chart fetches, counting the neighbour beyond each edge. */
const ZOOMED_POINTS = 1000;
const charts = new Map();
/** After an update, charts idle this many times as long as it took. So drawing takes a quarter of the time at most. */
const IDLE_PER_DRAW = 3;
let idleUntil = 0;

class Chart {
  constructor(element) {
    this.element = element;
    this.inView = false;
    element.addEventListener("pointerdown", () => (this.isDragging = true));
    element.addEventListener("keydown", (event) => this.onKey(event));
    element.addEventListener("move", ({ detail }) => this.move(detail));
    element.addEventListener("unzoom", () => setZoom(this.settings.name, {}));
    element.addEventListener("png", () => savePng(element, this.settings.name));
  }

  /** Applies any change in the element's settings or in the URL's zoom. */
  sync() {
    const settings = JSON.parse(this.element.dataset.chart);
    const zoom = zoomOf(settings.name);
    const source = JSON.stringify([settings, zoom]);
    if (source !== this.source) {
      Object.assign(this, { source, settings, zoom });
      this.element.toggleAttribute("data-zoomed", Boolean(zoom.x || zoom.y));
      this.subscribe();
    }
    this.updateExportLinks();
  }

  /** The API's `start` and `end` for the zoom, which are whole numbers. */
  zoomQuery() {
    if (!this.zoom.x) return {};
    const [from, to] = this.zoom.x.map((end) => Math.min(Math.max(end, -MAX_STEP / 4), MAX_STEP / 4));
    return { start: Math.floor(from), end: Math.ceil(to) };
  }

  /** Adds the zoom to the links in Export. The server does not know the zoom, so it renders them without it. */
  updateExportLinks() {
    for (const link of this.element.closest("figure").querySelectorAll("a[download]")) {
      const params = new URLSearchParams(link.search);
      for (const name of ["start", "end", "y_min", "y_max"]) params.delete(name);
      const heights = this.zoom.y && params.get("format") !== "csv" && { y_min: this.zoom.y[0], y_max: this.zoom.y[1] };
      link.search = queryString([...params, ...Object.entries({ ...this.zoomQuery(), ...heights })]);
    }
  }

  /** Subscribes to the curves. A zoomed chart fetches finer points, and one beyond each edge so that lines reach it. */
  subscribe() {
    const { query, layers } = this.settings;
    const finer = this.zoom.x && { ...this.zoomQuery(), neighbours: true, points: ZOOMED_POINTS - 2 };
    const urls = layers.map((by) => `/api/v1/curves${queryString({ ...query, by, ...finer })}`);
    this.curves = layers.map(() => null);
    this.isCurrent = false;
    watch(this, urls, ({ url, status, body }) => {
      if (status !== 200) return;
      this.curves[urls.indexOf(url)] = body.curves;
      this.stale = true;
      // The first drawing is made even out of view, so that the page is whole when printed or scrolled.
      if (this.inView || !this.element.data) this.drawSoon(this.isCurrent);
    });
  }

  /** Schedules one drawing for all layers, which arrive one by one. Drawing would end a drag, so it waits for that. */
  drawSoon(isUpdate = false) {
    if (isUpdate && this.timer) return;
    clearTimeout(this.timer);
    const delay = Math.max(this.inView ? 20 : 150, isUpdate ? idleUntil - performance.now() : 0);
    this.timer = setTimeout(async () => {
      await loadPlotly();
      this.timer = undefined;
      if (!this.element.isConnected || !this.curves.every(Boolean) || this.isDragging) return;
      const started = performance.now();
      await this.draw();
      const now = performance.now();
      if (isUpdate) idleUntil = Math.max(idleUntil, now) + IDLE_PER_DRAW * (now - started);
    }, delay);
  }

  async draw() {
    this.stale = false;
    this.isCurrent = true;
    const { element, curves, zoom } = this;
    const { colours, legend, marks, names, query, scale } = this.settings;
    const isNew = !element.data;
    const x = xAxis(curves.flat(), query.x === "time");
    const y = yAxis(curves.flat(), marks, scale === "log", zoom.y);
    const withLabels = (layer) => layer.map((curve) => ({ ...curve, label: names[curve.run ?? curve.group] ?? curve.label }));
    const traces = curves
      .flatMap((layer, at) => curveTraces(withLabels(layer), { x, y, colours, behind: at < curves.length - 1, overSeeds: at > 0 }))
      .sort((a, b) => Boolean(b.fill) - Boolean(a.fill))
      .map((trace, at) => ({ ...trace, uid: `n${at}` }));
    const placedMarks = marks.map(({ step, value, label }) => (step === undefined ? { y: y.place(value), label } : { x: x.placeStep(step), label }));
    const zoomedRange = zoom.x && { range: zoom.x.map((end) => end / x.unit), autorange: false };
    const emptyNote = query.x === "time" ? "No points with a time were logged." : "No points yet.";
    Object.assign(this, { unit: x.unit, valueAt: y.valueAt });
    await plot(element, traces, {
      legend,
      marks: placedMarks.filter((mark) => mark.x !== null),
      note: traces.length || zoom.x ? undefined : emptyNote,
      x: { title: { text: x.title, standoff: 4 }, autorange: true, ...zoomedRange },
      y: y.axis,
    });
    if (isNew && element.data) {
      element.on("plotly_relayout", (change) => this.onDrag(change));
      highlightOnHover(element);
    }
    applyHighlight();
  }

  shownSteps() {
    return this.element.layout.xaxis.range.map((end) => end * this.unit);
  }

  shownValues() {
    return this.element.layout.yaxis.range.map(this.valueAt);
  }

  onDrag(change) {
    const has = (axis) => Object.keys(change).some((key) => key.startsWith(`${axis}.range`));
    const { name } = this.settings;
    if (change["xaxis.autorange"]) setZoom(name, {});
    else if (has("xaxis") || has("yaxis")) {
      setZoom(name, { x: has("xaxis") ? this.shownSteps() : this.zoom.x, y: has("yaxis") ? this.shownValues() : this.zoom.y });
    }
  }

  /** Zooms or pans as that key would. The buttons above the chart call this. */
  move(key) {
    if (this.element.data) setZoom(this.settings.name, { x: rangeAfterKey(key, this.zoom.x ?? this.shownSteps()) });
  }

  onKey(event) {
    if (!this.element.data || event.ctrlKey || event.metaKey || event.altKey) return;
    const x = rangeAfterKey(event.key, this.zoom.x ?? this.shownSteps());
    if (!x && event.key !== "Escape") return;
    event.preventDefault();
    setZoom(this.settings.name, { x });
  }
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const chart = charts.get(target);
      if (!chart) continue;
      chart.inView = isIntersecting;
      if (isIntersecting && chart.stale) chart.drawSoon();
    }
  },
  { rootMargin: "300px" },
);

for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, () => {
    for (const chart of charts.values()) {
      if (chart.isDragging && chart.stale) chart.drawSoon();
      chart.isDragging = false;
    }
  });
}

/** Creates, updates and removes charts. Call it whenever the page's elements or its URL may have changed. */
export function syncCharts() {
  for (const [element, chart] of charts) {
    if (element.isConnected) continue;
    watch(chart, []);
    observer.unobserve(element);
    erase(element);
    charts.delete(element);
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (!charts.has(element)) {
      loadPlotly();
      charts.set(element, new Chart(element));
      observer.observe(element);
    }
    charts.get(element).sync();
  }
  applyHighlight();
}

export function redrawCharts() {
  for (const chart of charts.values()) chart.drawSoon();
}
