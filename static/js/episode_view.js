// The inside of an episode, on a run's page and in the file that `rlboard trace` writes. It fills templates/episodes.html.
//
// The view is a query: `episode`, `beside`, `series` (repeated) and `zoom`. A `source` has the query and the data:
// `query()`, `go(query)`, `list(beside)`, `trace(run, episode)`, `holds(episode)` and `csv(side)`.

import { element, EpisodePlots, formatValue, swatch } from "./episode_plots.js";
import { columnsOf, panelOf, seriesGroups, usualSeries } from "./episode_series.js";
import { EpisodeTable, signed } from "./episode_table.js";
import { rangeAfterKey, withZoom, zoomOf } from "./zoom_query.js";

const ZOOM = "episode";
const MAX_PLOTS = 24;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

/** Returns the episodes worth a button, as `[title, number]`. */
function shortcuts({ episodes, typical }, holds) {
  const field = episodes.some((row) => row.difference !== null) ? "difference" : "return";
  const known = episodes.filter((row) => row[field] !== null && holds(row.episode)).sort((a, b) => b[field] - a[field]);
  if (known.length < 2 || known[0][field] === known.at(-1)[field]) return [];
  const [best, worst] = [known[0], known.at(-1)];
  const titles = field === "return" ? ["Best", "Worst"] : [best[field] > 0 ? "Most ahead" : "Least behind", worst[field] < 0 ? "Most behind" : "Least ahead"];
  return [["Typical", typical], [titles[0], best.episode], [titles[1], worst.episode]].filter(([, number]) => holds(number));
}

function summary({ episodes, beside }) {
  const differences = episodes.map((row) => row.difference).filter((difference) => difference !== null);
  if (!differences.length) return "";
  const [ahead, behind] = [1, -1].map((sign) => differences.filter((difference) => sign * difference > 0).length);
  const mean = differences.reduce((total, difference) => total + difference) / differences.length;
  return `A higher return than ${beside.name} in ${ahead} of ${differences.length} test episodes, and a lower one in ${behind}. The mean lead is ${signed(mean)}.`;
}

function chip(label, isPressed, data, title = "") {
  const button = element("button", { className: "toggle", ariaPressed: String(isPressed), title }, label);
  Object.assign(button.dataset, data);
  return button;
}

/** Replaces an element's children, and keeps the focus on the button that had it. */
function refill(box, children) {
  const focused = [...box.querySelectorAll("button")].indexOf(document.activeElement);
  box.replaceChildren(...children);
  box.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

export class EpisodeView {
  constructor(card, source) {
    this.source = source;
    this.parts = Object.fromEntries([...card.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
    const { parts } = this;
    this.plots = new EpisodePlots(parts.frame, (range) => this.zoom(range));
    this.table = new EpisodeTable(parts.table, (number) => this.choose("episode", [number]), source.holds);
    parts.beside.addEventListener("change", () => this.choose("beside", [parts.beside.value]));
    parts.shortcuts.addEventListener("click", ({ target }) => target.dataset.episode && this.choose("episode", [target.dataset.episode]));
    parts.series.addEventListener("click", ({ target }) => target.dataset.series && this.toggle(target.dataset.series));
    parts.retry.addEventListener("click", () => this.update(true));
    parts.unzoom.addEventListener("click", () => this.zoom(undefined));
    parts.png.addEventListener("click", () => this.plots.savePng(`${this.sides[0].name}, episode ${this.number}`, this.sides));
    for (const button of card.querySelectorAll("[data-key-move]")) button.addEventListener("click", () => this.move(button.dataset.keyMove));
    this.plots.chart.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey || event.altKey) && this.move(event.key)) event.preventDefault();
    });
    document.addEventListener("themechange", () => this.sides && this.draw());
  }

  choose(name, values) {
    const query = this.source.query();
    query.delete(name);
    for (const value of values) query.append(name, value);
    // So that a link goes on showing the same episode, whatever is typical later.
    if (!query.has("episode") && this.number !== undefined) query.set("episode", this.number);
    this.source.go(name === "episode" ? withZoom(query, ZOOM, {}) : query);
  }

  toggle(id) {
    const series = this.series.includes(id) ? this.series.filter((other) => other !== id) : [...this.series, id];
    this.choose("series", series.length ? series : ["none"]);
  }

  zoom(range) {
    const query = this.source.query();
    query.set("episode", this.number);
    this.source.go(withZoom(query, ZOOM, { x: range }));
    // A double click with no zoom changes nothing in the query, but Plotly has changed its range.
    if (!range) this.draw();
  }

  move(key) {
    const range = this.plots.range && rangeAfterKey(key, this.plots.range);
    if (range || key === "Escape") this.zoom(range);
    return Boolean(range);
  }

  /** Shows what the query asks for, unless that is shown already. A later call overtakes an earlier one. */
  async update(force = false) {
    const query = this.source.query();
    const wanted = JSON.stringify([...["episode", "beside", "series"].map((name) => query.getAll(name)), zoomOf(ZOOM, query)]);
    if (wanted === this.wanted && !force) return;
    this.wanted = wanted;
    const turn = (this.turn = Symbol());
    const slow = setTimeout(() => turn === this.turn && this.setBusy(true), 150);
    try {
      await this.load(query, () => turn === this.turn);
    } catch (error) {
      if (turn !== this.turn) return;
      this.sides = undefined;
      this.parts.figure.hidden = true;
      this.tell([], [error.message]);
    } finally {
      clearTimeout(slow);
      if (turn === this.turn) this.setBusy(false);
    }
  }

  setBusy(isBusy) {
    this.parts.figure.ariaBusy = isBusy ? "true" : null;
    this.parts.waiting.hidden = !isBusy;
  }

  tell(warnings, failures) {
    const notice = (className) => (text) => element("p", { className }, text);
    this.parts.notices.replaceChildren(...failures.map(sentence).map(notice("notice error")), ...warnings.map(notice("notice")));
    this.parts.retry.hidden = !failures.length;
  }

  async load(query, isCurrent) {
    const failures = [];
    const listed = await this.source.list(query.get("beside")).catch((error) => {
      if (!query.get("beside")) throw error;
      failures.push(error.message);
      return this.source.list("none");
    });
    if (!isCurrent()) return;
    const number = Number(query.get("episode") || listed.typical);
    this.showList(listed, number);
    const hasOther = listed.beside && number < listed.beside_episodes;
    const runs = hasOther ? [listed.run, listed.beside] : [listed.run];
    const answers = await Promise.allSettled(runs.map((run) => this.source.trace(run.id, query.get("episode") || number)));
    if (!isCurrent()) return;
    if (answers[0].reason) throw answers[0].reason;
    if (answers[1]?.reason) failures.push(answers[1].reason.message);
    const traces = answers.map((answer) => answer.value).filter(Boolean);
    this.sides = traces.map((trace, colour) => ({ ...runs[colour], colour, trace, episode: trace.episodes[0], columns: columnsOf(trace.columns, trace.rows) }));
    Object.assign(this, { listed, number });
    const warnings = [...listed.warnings, ...this.sides.flatMap((side) => side.trace.warnings.map((warning) => sentence(`In ${side.name}, ${warning}`)))];
    if (listed.beside && !hasOther) warnings.push(`${listed.beside.name} has only ${listed.beside_episodes} test episodes, so it did not play this one.`);
    this.tell(warnings, failures);
    this.parts.figure.hidden = false;
    this.showCaption();
    await this.draw();
  }

  showList(listed, number) {
    const { parts } = this;
    const { beside, choices } = listed;
    parts.body.hidden = false;
    parts.summary.textContent = summary(listed);
    this.table.show(listed, number);
    refill(parts.shortcuts, shortcuts(listed, this.source.holds).map(([title, episode]) => chip(title, episode === number, { episode })));
    const option = (run) => element("option", { value: run.id }, run.test_return === null ? run.name : `${run.name} (${formatValue(run.test_return)})`);
    const group = (label, runs) => (runs.length ? [element("optgroup", { label }, ...runs.map(option))] : []);
    const named = beside && !choices.some((run) => run.id === beside.id) ? [option(beside)] : [];
    const [baselines, trained] = [true, false].map((isBaseline) => choices.filter((run) => run.baseline === isBaseline));
    parts.beside.replaceChildren(element("option", { value: "none" }, "nothing"), ...named, ...group("Baselines", baselines), ...group("Runs of this task", trained));
    parts.beside.value = beside?.id ?? "none";
    parts.beside.parentElement.hidden = parts.beside.length < 2;
  }

  showCaption() {
    const { parts, sides } = this;
    const { seed, options } = sides[0].episode;
    const players = [...new Set(sides[0].columns.get("player"))];
    parts.title.textContent = `Episode ${this.number}`;
    parts.reset.textContent = [`seed ${seed}`, options && JSON.stringify(options), players.length === 1 && `as ${players[0]}`].filter(Boolean).join(", ");
    const keyOf = (side) => {
      const { return: score, length, reproduced } = side.episode;
      const facts = `return ${formatValue(score)} in ${length.toLocaleString("en")} steps`;
      const csv = element("a", { download: `${side.id}-episode-${this.number}.csv`, title: "This episode's steps" }, "CSV");
      csv.href = this.source.csv(side);
      const checked = reproduced && element("span", { className: "checked", title: "Playing it again gave the return that the test stored." }, "✓ as in the test");
      return element("span", {}, element("b", {}, swatch(side.colour), side.name), element("span", { className: "muted" }, facts), checked, csv);
    };
    const dashes = players.length > 1 && element("span", { className: "muted" }, ...players.map((player, at) => element("span", {}, swatch(6, at), player)));
    parts.legend.replaceChildren(...sides.map(keyOf), dashes || "");
    const leftOut = Object.entries(Object.assign({}, ...sides.map((side) => side.trace.left_out)));
    parts.leftOut.textContent = leftOut.map(([name, cause]) => `The trace leaves out ${name}: ${cause}.`).join(" ");
  }

  draw() {
    const { parts, sides, listed } = this;
    const query = this.source.query();
    const asked = query.has("series") ? query.getAll("series").filter((id) => id !== "none") : usualSeries(sides, listed.same_task, listed.info_keys);
    this.series = [...new Set(asked)];
    const groups = seriesGroups(sides, listed.same_task);
    const offered = new Set(groups.flatMap((group) => group.series.flatMap(({ id, sum }) => [id, sum])));
    const absent = this.series.filter((id) => !offered.has(id)).map((id) => ({ id, label: id }));
    if (absent.length) groups.push({ title: "Not here", series: absent });
    const toggle = (id, label, title) => chip(label, this.series.includes(id), { series: id }, title);
    const chipsOf = ({ id, label, sum }) => element("span", { className: "toggles" }, toggle(id, label, id), sum && toggle(sum, "Σ", `cumulative ${id}`));
    const groupOf = ({ title, series }) => element("div", { role: "group", ariaLabel: title }, element("span", { className: "muted" }, title), ...series.map(chipsOf));
    refill(parts.series, groups.map(groupOf));
    parts.tooMany.textContent = this.series.length > MAX_PLOTS ? `Only the first ${MAX_PLOTS} of the chosen series are plotted.` : "";
    const zoom = zoomOf(ZOOM, query).x;
    parts.frame.toggleAttribute("data-zoomed", Boolean(zoom));
    return this.plots.draw(this.series.slice(0, MAX_PLOTS).map((id) => panelOf(id, sides, listed.same_task)), zoom);
  }
}
