// Elements with `data-chart`: following their curves, and drawing them while they are in view.

import { watch } from "./live.js";
import { plot } from "./plot.js";
import { curveTraces, extent } from "./traces.js";

const charts = new Map();

class Chart {
  constructor(element) {
    this.element = element;
    this.inView = false;
    this.range = {};
  }

  follow() {
    const { query, layers } = this.settings;
    const urls = layers.map((by) => `/api/v1/curves?${new URLSearchParams({ ...query, by, ...this.range })}`);
    this.curves = layers.map(() => null);
    watch(this, urls, ({ url, status, body }) => {
      if (status !== 200) return;
      this.curves[urls.indexOf(url)] = body.curves;
      this.stale = true;
      // The first drawing is made even out of view, so that the page is whole when printed or scrolled.
      if (this.inView || !this.element.data) this.drawSoon();
    });
  }

  /** Layers arrive one after another, and are drawn together. */
  drawSoon() {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      if (this.element.isConnected && this.curves.every(Boolean)) this.draw();
    }, 20);
  }

  async draw() {
    this.stale = false;
    const isNew = !this.element.data;
    const { colours, legend, marks, names } = this.settings;
    const named = (layer) => layer.map((curve) => ({ ...curve, label: names[curve.run ?? curve.group] ?? curve.label }));
    const traces = this.curves.flatMap((layer, at) => curveTraces(named(layer), colours, at < this.curves.length - 1, at > 0));
    // An interval from two or three seeds can be huge, and would flatten the curves if the axis made room.
    const y = { autorangeoptions: extent(this.curves.flat(), marks) };
    await plot(this.element, traces, { legend, marks, x: { title: { text: "steps", standoff: 4 } }, y });
    if (isNew) this.element.on("plotly_relayout", (change) => this.zoomed(change));
  }

  /** Fetches finer points for the visible steps, with a margin so that lines reach the edges. */
  zoomed(change) {
    if (change["xaxis.autorange"]) {
      this.range = {};
    } else if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
      const [from, to] = this.element.layout.xaxis.range;
      this.range = { start: Math.floor(from - (to - from) / 2), end: Math.ceil(to + (to - from) / 2), points: 1000 };
    } else {
      return;
    }
    this.follow();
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

/** Call whenever the page's elements may have changed. */
export function syncCharts() {
  for (const [element, chart] of charts) {
    if (element.isConnected) continue;
    watch(chart, []);
    observer.unobserve(element);
    Plotly.purge(element);
    charts.delete(element);
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (!charts.has(element)) {
      charts.set(element, new Chart(element));
      observer.observe(element);
    }
    const chart = charts.get(element);
    if (chart.source !== element.dataset.chart) {
      chart.source = element.dataset.chart;
      chart.settings = JSON.parse(chart.source);
      chart.follow();
    }
  }
}

export function redrawCharts() {
  for (const chart of charts.values()) chart.drawSoon();
}
