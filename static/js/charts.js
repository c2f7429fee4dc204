// Elements with `data-chart`: fetching their curves, and drawing them while they are in view.

import { api } from "./api.js";
import { plot } from "./plot.js";
import { throttle } from "./throttle.js";
import { runTraces } from "./traces.js";

const charts = new Map();

class Chart {
  constructor(element) {
    this.element = element;
    this.inView = false;
    this.stale = true;
    this.range = {};
    this.redraw = throttle(() => this.draw(), 250);
  }

  /** The first drawing is made even out of view, so that the page is whole when printed or scrolled. */
  update() {
    this.stale = true;
    if (this.inView || !this.element.data) this.redraw();
  }

  async draw() {
    this.stale = false;
    const { key, lines } = this.settings;
    const query = new URLSearchParams({ key, runs: lines.map((line) => line.run).join(","), ...this.range });
    const { curves } = await api(`/curves?${query}`);
    if (!this.element.isConnected) return;
    const listed = new Set();
    const traces = curves.flatMap((curve, at) => {
      if (!curve.step.length) return [];
      const first = !listed.has(lines[at].group);
      listed.add(lines[at].group);
      return runTraces(curve, lines[at], first);
    });
    const isNew = !this.element.data;
    await plot(this.element, traces, { legend: lines[0].group !== undefined, x: { title: { text: "steps", standoff: 4 } } });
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
    this.update();
  }
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const chart = charts.get(target);
      if (!chart) continue;
      chart.inView = isIntersecting;
      if (isIntersecting && chart.stale) chart.redraw();
    }
  },
  { rootMargin: "300px" },
);

/** Call whenever the page's elements may have changed. */
export function syncCharts() {
  for (const element of charts.keys()) {
    if (element.isConnected) continue;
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
      chart.update();
    }
  }
}

/** Those that show this run, or all. */
export function updateCharts(run) {
  for (const chart of charts.values()) {
    if (!run || chart.settings.lines.some((line) => line.run === run)) chart.update();
  }
}
