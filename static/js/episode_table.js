// The table in which an episode is chosen. It has each one's return for both runs, and sorts by any column.

import { element, formatValue, swatch } from "./episode_plots.js";

export const signed = (value) => (value > 0 ? "+" : "") + formatValue(value);

/** Returns a formatter that gives a column's numbers the same decimals: four digits for the largest. */
function columnFormat(values, signDisplay = "negative") {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value ?? 0)), 0);
  if (largest >= 1e9 || (largest && largest < 1e-4)) return signDisplay === "negative" ? formatValue : signed;
  const decimals = values.every((value) => Number.isInteger(value ?? 0)) ? 0 : Math.max(3 - Math.floor(Math.log10(largest)), 0);
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay });
  return (value) => (value === null ? "–" : format.format(value).replace("-", "−"));
}

function differenceCell(difference, largest, format) {
  const bar = element("span", { className: difference < 0 ? "lead-bar behind" : "lead-bar" });
  bar.style.setProperty("--share", largest ? Math.abs(difference ?? 0) / largest : 0);
  return element("td", { className: "num difference" }, bar, format(difference));
}

export class EpisodeTable {
  /** `choose` gets an episode's number. `isHeld` says which can be chosen. */
  constructor(box, choose, isHeld) {
    Object.assign(this, { box, isHeld });
    box.addEventListener("click", ({ target }) => {
      const [field, row] = [target.closest("[data-sort]")?.dataset.sort, target.closest("tbody tr:not(.muted)")];
      if (row) choose(Number(row.dataset.episode));
      if (!field) return;
      this.order = { field, sign: this.order.field === field ? -this.order.sign : field === "episode" ? 1 : -1 };
      this.fill();
      this.mark();
      box.scrollTop = 0;
      box.querySelector(`[data-sort="${field}"]`).focus();
    });
  }

  show(listed, chosen) {
    if (listed !== this.listed) {
      this.listed = listed;
      this.hasDifferences = listed.episodes.some((row) => row.difference !== null);
      this.order = this.hasDifferences ? { field: "difference", sign: -1 } : { field: "episode", sign: 1 };
      this.fill();
    }
    this.chosen = chosen;
    const row = this.mark();
    const { scrollTop, clientHeight } = this.box;
    if (row && (row.offsetTop < scrollTop + 30 || row.offsetTop + row.offsetHeight > scrollTop + clientHeight)) this.box.scrollTop = row.offsetTop - clientHeight / 2;
  }

  mark() {
    this.box.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const row = this.box.querySelector(`[data-episode="${Number(this.chosen)}"]`);
    row?.setAttribute("aria-current", "true");
    return row;
  }

  heading(field, title, ...content) {
    const button = element("button", { className: "plain", title: `Sort by ${title}` }, ...content);
    button.dataset.sort = field;
    const ariaSort = this.order.field === field ? (this.order.sign > 0 ? "ascending" : "descending") : null;
    return element("th", { className: field === "episode" ? "" : "num", scope: "col", ariaSort }, button);
  }

  fill() {
    const { run, beside, episodes } = this.listed;
    const { field, sign } = this.order;
    const largest = episodes.reduce((most, row) => Math.max(most, Math.abs(row.difference ?? 0)), 0);
    const formatReturn = columnFormat(episodes.flatMap((row) => [row.return, row.beside_return]));
    const formatLead = columnFormat(episodes.map((row) => row.difference), "exceptZero");
    const rowOf = (row) => {
      const isHeld = this.isHeld(row.episode);
      const number = (value) => element("td", { className: "num" }, formatReturn(value));
      const button = element("button", { className: "link", disabled: !isHeld, ariaLabel: `Episode ${row.episode}` }, String(row.episode));
      const cells = [element("td", {}, button), number(row.return), beside && number(row.beside_return), this.hasDifferences && differenceCell(row.difference, largest, formatLead)];
      const title = isHeld ? (row.options ? JSON.stringify(row.options) : "") : "Not in this file";
      const made = element("tr", { className: isHeld ? "" : "muted", title }, ...cells);
      made.dataset.episode = row.episode;
      return made;
    };
    const headings = [
      this.heading("episode", "episode", "Episode"),
      this.heading("return", `the return of ${run.name}`, swatch(0), "Return"),
      beside && this.heading("beside_return", `the return of ${beside.name}`, swatch(1), "Return"),
      this.hasDifferences && this.heading("difference", "lead", "Lead"),
    ];
    const rows = episodes.toSorted((a, b) => sign * ((a[field] ?? 0) - (b[field] ?? 0))).map(rowOf);
    this.box.replaceChildren(element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows)));
  }
}
