// The selected runs, and the bar of actions on them. The selection is a set of ids, so it survives updates, paging and
// filters, and an action applies to exactly the runs that were counted. Back and a reload restore it.

import { api, inProject, root } from "./api.js";
import { confirmAction, describeResult, NO_SUCH_RUN, runBulkAction } from "./bulk.js";
import { parseWords, pluralize } from "./forms.js";
import { downloadRuns } from "./run_export.js";

const MOST_COMPARED = 50;
const MOST_IN_A_LINK = 150;
const TOO_MANY = `That takes up to ${MOST_IN_A_LINK} ticked runs. For more, filter the table and select all that match.`;
const formatOf = (link) => new URLSearchParams(link.search).get("format");

/** Sets up the selection. Returns the function to call after each live update. */
export function startSelection(list) {
  const bar = list.querySelector("#selection");
  const parts = Object.fromEntries([...bar.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
  const selected = new Set(history.state?.selected);
  const boxes = () => [...list.querySelectorAll("tbody .tick input")];
  const exportLinks = () => [...list.querySelectorAll("#export-runs a")];
  const countOffPage = () => selected.size - boxes().filter((box) => selected.has(box.value)).length;
  let anchor, selectedAllFor, savedForUrl;
  let isBusy = false;
  const areAllSelected = () => selectedAllFor === `${list.dataset.total}${list.dataset.filters}` || (!countOffPage() && selected.size === Number(list.dataset.total));
  const fitsInALink = () => selected.size <= MOST_IN_A_LINK;
  const idsInALink = () => `runs=${[...selected].map(encodeURIComponent).join(",")}`;

  function setStatus(text = "", isError = false) {
    parts.report.textContent = text;
    parts.report.className = isError ? "danger" : "";
  }

  function show() {
    const onPage = boxes();
    for (const box of onPage) box.checked = selected.has(box.value);
    const [count, elsewhere, total] = [selected.size, countOffPage(), Number(list.dataset.total)];
    const all = list.querySelector("#pick-page");
    if (all) all.checked = count - elsewhere === onPage.length;
    if (all) all.indeterminate = count > elsewhere && !all.checked;
    bar.classList.toggle("shown", Boolean(count || parts.report.textContent));
    for (const tool of parts.tools.children) tool.hidden = !count;
    parts.count.textContent = `${count.toLocaleString("en")} selected${elsewhere ? `, ${elsewhere.toLocaleString("en")} not on this page` : ""}`;
    parts.all.textContent = `Select all ${total.toLocaleString("en")} that match`;
    parts.all.hidden ||= selectedAllFor === `${total}${list.dataset.filters}` || (total <= onPage.length && (all?.checked ?? true));
    parts.none.hidden = false;
    parts.none.textContent = count ? "Deselect" : "Close";
    const canCompare = count >= 2 && count <= MOST_COMPARED;
    parts.compare.hidden = !canCompare;
    parts.hint.hidden ||= canCompare;
    parts.reportLink.classList.toggle("primary", !canCompare);
    if (canCompare) parts.compare.href = inProject(`${root}/compare?${idsInALink()}`);
    // More ids than a link can hold are found by the table's filters, if all that match are selected.
    const { filters, scoring } = list.dataset;
    const isFiltered = [...new URLSearchParams(filters).keys()].some((name) => name !== "project");
    parts.score.href = inProject(`${root}/evaluations${fitsInALink() ? `?${idsInALink()}` : filters}`);
    parts.score.hidden = !fitsInALink() && !(areAllSelected() && isFiltered);
    parts.reportLink.href = inProject(`${root}/api/v1/report${fitsInALink() ? `${scoring}${scoring ? "&" : "?"}${idsInALink()}` : filters}`);
    if (!count) showForm();
    if (savedForUrl !== location.href) history.replaceState({ ...history.state, selected: [...selected] }, "");
    savedForUrl = location.href;
  }

  function select(ids, wanted) {
    for (const id of ids) selected[wanted ? "add" : "delete"](id);
    selectedAllFor = savedForUrl = undefined;
    if (!isBusy) setStatus();
  }

  /** Shows the form for tags or the one for moving, or with no `wanted` neither. */
  function showForm(wanted) {
    for (const [button, form] of [[parts.tagging, parts.tags], [parts.moving, parts.move]]) {
      form.hidden = form !== wanted;
      button.ariaExpanded = String(form === wanted);
    }
  }

  async function act(action, options = {}) {
    if (isBusy || !confirmAction(action, selected.size, countOffPage())) return;
    isBusy = true;
    const result = await runBulkAction(action, [...selected], options, setStatus);
    isBusy = false;
    const { project } = document.querySelector("main").dataset;
    const haveLeft = action === "delete" || (action === "move" && project && project !== (options.project.trim() || "-"));
    const gone = [...(haveLeft ? result.done : []), ...(result.failed.get(NO_SUCH_RUN) ?? [])];
    if (gone.length) select(gone, false);
    setStatus(describeResult(action, result), result.failed.size || result.stopped);
    show();
    if (!selected.size) parts.none.focus();
  }

  function refuse(event) {
    event?.preventDefault();
    setStatus(TOO_MANY, true);
    show();
  }

  async function download(format) {
    if (isBusy) return;
    if (format !== "csv" && !fitsInALink()) {
      if (!areAllSelected()) return refuse();
      return location.assign(exportLinks().find((link) => formatOf(link) === format).href);
    }
    isBusy = true;
    try {
      const gone = await downloadRuns(new Set(selected), format, list.dataset);
      setStatus(gone ? `The file lacks ${pluralize(gone, "run")} that no longer exist${gone === 1 ? "s" : ""}.` : "");
    } catch (error) {
      setStatus(error.message, true);
    }
    isBusy = false;
    show();
  }

  parts.reportLink.addEventListener("click", (event) => fitsInALink() || areAllSelected() || refuse(event));
  list.addEventListener("click", (event) => {
    if (!selected.size || !exportLinks().includes(event.target)) return;
    event.preventDefault();
    download(formatOf(event.target));
  });
  list.addEventListener("click", ({ target, shiftKey }) => {
    if (target.dataset.format) download(target.dataset.format);
    if (target.dataset.action) act(target.dataset.action);
    if (!target.matches(".tick input")) return;
    const ids = boxes().map((box) => box.value);
    const ends = [target.value, shiftKey && ids.includes(anchor) ? anchor : target.value].map((id) => ids.indexOf(id));
    select(target.id === "pick-page" ? ids : ids.slice(Math.min(...ends), Math.max(...ends) + 1), target.checked);
    anchor = target.value;
    show();
  });
  list.addEventListener("keydown", (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move || !event.target.matches(".tick input")) return;
    event.preventDefault();
    const all = [...list.querySelectorAll(".tick input")];
    all[all.indexOf(event.target) + move]?.focus();
  });
  parts.none.addEventListener("click", () => {
    select([...selected], false);
    show();
    list.querySelector("#pick-page")?.focus({ preventScroll: true });
  });
  parts.all.addEventListener("click", async () => {
    const { filters } = list.dataset;
    try {
      const { runs } = await api(`/run-ids${filters}`);
      selected.clear();
      select(runs, true);
      selectedAllFor = `${runs.length}${filters}`;
    } catch (error) {
      setStatus(error.message, true);
    }
    show();
    parts.none.focus();
  });
  parts.tagging.addEventListener("click", async () => {
    showForm(parts.tags.hidden && parts.tags);
    if (parts.tags.hidden) return;
    const field = parts.tags.elements.tags;
    field.focus();
    const known = (await api(inProject("/run-fields")).catch(() => null))?.fields.find((info) => info.name === "tags");
    field.list.replaceChildren(...(known?.values ?? []).map((tag) => new Option("", /[,"]/.test(tag) ? JSON.stringify(tag) : tag)));
  });
  parts.tags.addEventListener("submit", (event) => {
    event.preventDefault();
    const tags = parseWords(parts.tags.elements.tags.value);
    if (tags.length) act(event.submitter.value, { tags });
    else setStatus("Type at least one tag.", true);
  });
  parts.moving.addEventListener("click", () => {
    showForm(parts.move.hidden && parts.move);
    parts.move.elements.project.focus();
  });
  parts.move.addEventListener("submit", (event) => {
    event.preventDefault();
    const { project, whole } = parts.move.elements;
    act("move", { project: project.value, whole: whole.checked });
  });
  return show;
}
