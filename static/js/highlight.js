// Hovering over a line highlights its rows in the tables, and hovering over a row highlights its lines.

const main = document.querySelector("main");
const NOTHING = { rows: [], lines: undefined };
let highlighted = NOTHING;

/** Applies the current highlight. Call it again after a chart is drawn or the page is patched, since both remove it. */
export function applyHighlight() {
  for (const row of main.querySelectorAll("[data-series]")) row.classList.toggle("pointed", highlighted.rows.includes(row.dataset.series));
  for (const chart of main.querySelectorAll("[data-chart]")) {
    const isOwned = (trace) => trace.owners.includes(highlighted.lines);
    const hasAny = chart.data?.some(isOwned);
    for (const trace of chart.data ?? []) {
      chart.querySelector(`.scatterlayer .trace${trace.uid}`)?.classList.toggle("faded", hasAny && !isOwned(trace));
    }
  }
}

function highlight(rows, lines) {
  if (lines === highlighted.lines && rows[0] === highlighted.rows[0]) return;
  highlighted = { rows, lines };
  applyHighlight();
}

/** Makes a chart's lines respond to hovering. Call it once, after the chart is first drawn. */
export function highlightOnHover(chart) {
  chart.on("plotly_hover", ({ points: [{ data }] }) => {
    const isListed = [...main.querySelectorAll("[data-series]")].some((row) => row.dataset.series === data.owners[0]);
    highlight(data.owners, isListed ? data.owners[0] : data.owners.at(-1));
  });
  chart.on("plotly_unhover", () => highlight([]));
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.closest("[data-chart]")) return;
    const series = target.closest("[data-series]")?.dataset.series;
    highlight(series ? [series] : [], series);
  });
}
