// Elements with `data-chart`: following their curves, and drawing them while they are in view.

import { readable } from "./api.js";
import { link, showLinks } from "./linking.js";
import { watch } from "./live.js";
import { erase, loadPlotly, plot, savePng } from "./plot.js";
import { across, upward } from "./scales.js";
import { curveTraces } from "./traces.js";
import { afterKey, setZoom, zoomOf } from "./zoom.js";

const MOST_STEPS = 2 ** 53;
/** With the neighbour on each side. */
const ZOOMED_POINTS = 1000;
const charts = new Map();
/** Updates are drawn in at most a quarter of the time, however many charts there are and however slow the machine. */
const REST = 3;
let restingUntil = 0;

class Chart {
  constructor(element) {
    this.element = element;
    this.inView = false;
    element.addEventListener("pointerdown", () => (this.isHeld = true));
    element.addEventListener("keydown", (event) => this.pressed(event));
    element.addEventListener("move", ({ detail }) => this.move(detail));
    element.addEventListener("unzoom", () => setZoom(this.settings.name, {}));
    element.addEventListener("png", () => savePng(element, this.settings.name));
  }

  /** Takes up any change in the element's settings or in the address. */
  sync() {
    const settings = JSON.parse(this.element.dataset.chart);
    const zoom = zoomOf(settings.name);
    const source = JSON.stringify([settings, zoom]);
    if (source !== this.source) {
      Object.assign(this, { source, settings, zoom });
      this.element.toggleAttribute("data-zoomed", Boolean(zoom.x || zoom.y));
      this.follow();
    }
    this.pointCsvAtView();
  }

  /** The API's `start` and `end` for the zoom, which are whole numbers. */
  span() {
    if (!this.zoom.x) return {};
    const [from, to] = this.zoom.x.map((end) => Math.min(Math.max(end, -MOST_STEPS / 4), MOST_STEPS / 4));
    return { start: Math.floor(from), end: Math.ceil(to) };
  }

  /** The server renders the link without the zoom, of which it knows nothing. */
  pointCsvAtView() {
    const csv = this.element.closest("figure").querySelector("a[download]");
    const params = new URLSearchParams(csv.search);
    for (const name of ["start", "end"]) params.delete(name);
    csv.search = readable([...params, ...Object.entries(this.span())]);
  }

  /** When zoomed, it fetches finer points for what is visible, and the next one on each side so that lines reach the edges. */
  follow() {
    const { query, layers } = this.settings;
    const finer = this.zoom.x && { ...this.span(), neighbours: true, points: ZOOMED_POINTS - 2 };
    const urls = layers.map((by) => `/api/v1/curves${readable({ ...query, by, ...finer })}`);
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

  /** Layers arrive one after another, and are drawn together. A drawing would end a drag, so it waits for that. */
  drawSoon(isUpdate = false) {
    if (isUpdate && this.timer) return;
    clearTimeout(this.timer);
    const delay = Math.max(this.inView ? 20 : 150, isUpdate ? restingUntil - performance.now() : 0);
    this.timer = setTimeout(async () => {
      await loadPlotly();
      this.timer = undefined;
      if (!this.element.isConnected || !this.curves.every(Boolean) || this.isHeld) return;
      const started = performance.now();
      await this.draw();
      const now = performance.now();
      if (isUpdate) restingUntil = Math.max(restingUntil, now) + REST * (now - started);
    }, delay);
  }

  async draw() {
    this.stale = false;
    this.isCurrent = true;
    const { element, curves, zoom } = this;
    const { colours, legend, marks, names, query, scale } = this.settings;
    const isNew = !element.data;
    const x = across(curves.flat(), query.x === "time");
    const y = upward(curves.flat(), marks, scale === "log", zoom.y);
    const named = (layer) => layer.map((curve) => ({ ...curve, label: names[curve.run ?? curve.group] ?? curve.label }));
    const traces = curves
      .flatMap((layer, at) => curveTraces(named(layer), { x, y, colours, behind: at < curves.length - 1, overSeeds: at > 0 }))
      .sort((a, b) => Boolean(b.fill) - Boolean(a.fill))
      .map((trace, at) => ({ ...trace, uid: `n${at}` }));
    const placed = marks.map(({ step, value, label }) => (step === undefined ? { y: y.place(value), label } : { x: x.placeStep(step), label }));
    const limited = zoom.x && { range: zoom.x.map((end) => end / x.unit), autorange: false };
    const lacking = query.x === "time" ? "No points with a time were logged." : "No points yet.";
    Object.assign(this, { unit: x.unit, valueAt: y.valueAt });
    await plot(element, traces, {
      legend,
      marks: placed.filter((mark) => mark.x !== null),
      note: traces.length || zoom.x ? undefined : lacking,
      x: { title: { text: x.title, standoff: 4 }, autorange: true, ...limited },
      y: y.axis,
    });
    if (isNew && element.data) {
      element.on("plotly_relayout", (change) => this.dragged(change));
      link(element);
    }
    showLinks();
  }

  shownSteps() {
    return this.element.layout.xaxis.range.map((end) => end * this.unit);
  }

  shownValues() {
    return this.element.layout.yaxis.range.map(this.valueAt);
  }

  dragged(change) {
    const has = (axis) => Object.keys(change).some((key) => key.startsWith(`${axis}.range`));
    const { name } = this.settings;
    if (change["xaxis.autorange"]) setZoom(name, {});
    else if (has("xaxis") || has("yaxis")) {
      setZoom(name, { x: has("xaxis") ? this.shownSteps() : this.zoom.x, y: has("yaxis") ? this.shownValues() : this.zoom.y });
    }
  }

  /** A button does what its key does. */
  move(key) {
    if (this.element.data) setZoom(this.settings.name, { x: afterKey(key, this.zoom.x ?? this.shownSteps()) });
  }

  pressed(event) {
    if (!this.element.data || event.ctrlKey || event.metaKey || event.altKey) return;
    const x = afterKey(event.key, this.zoom.x ?? this.shownSteps());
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
      if (chart.isHeld && chart.stale) chart.drawSoon();
      chart.isHeld = false;
    }
  });
}

/** Call whenever the page's elements or its address may have changed. */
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
  showLinks();
}

export function redrawCharts() {
  for (const chart of charts.values()) chart.drawSoon();
}
