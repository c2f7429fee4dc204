// Pointing at a line marks its rows in the tables, and pointing at a row brings out its lines.

const main = document.querySelector("main");
const NOTHING = { rows: [], lines: undefined };
let pointed = NOTHING;

/** Also call after a chart is drawn or the page is patched, since both take the marks away. */
export function showLinks() {
  for (const row of main.querySelectorAll("[data-series]")) row.classList.toggle("pointed", pointed.rows.includes(row.dataset.series));
  for (const chart of main.querySelectorAll("[data-chart]")) {
    const isOwned = (trace) => trace.owners.includes(pointed.lines);
    const hasAny = chart.data?.some(isOwned);
    for (const trace of chart.data ?? []) {
      chart.querySelector(`.scatterlayer .trace${trace.uid}`)?.classList.toggle("faded", hasAny && !isOwned(trace));
    }
  }
}

function point(rows, lines) {
  if (lines === pointed.lines && rows[0] === pointed.rows[0]) return;
  pointed = { rows, lines };
  showLinks();
}

/** For a chart that has just been drawn for the first time. */
export function link(chart) {
  chart.on("plotly_hover", ({ points: [{ data }] }) => {
    const isListed = [...main.querySelectorAll("[data-series]")].some((row) => row.dataset.series === data.owners[0]);
    point(data.owners, isListed ? data.owners[0] : data.owners.at(-1));
  });
  chart.on("plotly_unhover", () => point([]));
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.closest("[data-chart]")) return;
    const series = target.closest("[data-series]")?.dataset.series;
    point(series ? [series] : [], series);
  });
}
