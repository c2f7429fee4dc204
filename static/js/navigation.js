// The URL holds the whole state of a view. Forms with `data-auto-submit`, and links to the same page, change it without
// a reload. A form with `data-reloads` builds the URL the same way, and then loads it. `main` gets the event `patched`
// whenever its content or the URL has changed.

import { showError } from "./actions.js";
import { queryString, root } from "./api.js";
import { watch } from "./live.js";
import { morph } from "./morph.js";

const main = document.querySelector("main");
const isLive = "live" in main.dataset;
let watched;

/** Resets fields to the rendered values, since Back leaves later choices in them. A field being typed in is kept. */
function resetFields(isTyping) {
  for (const form of main.querySelectorAll("form[data-auto-submit]")) {
    const field = isTyping && [...form.elements].find((element) => element.matches("input:focus:not([type=checkbox], [type=radio])"));
    const text = field?.value;
    form.reset();
    if (field && field.value !== text) field.value = text;
  }
}

/** Subscribes to the current URL. `cause` is "link", "form" or "history", and is undefined on the first load. */
function subscribe(cause) {
  const params = new URLSearchParams(location.search);
  params.delete("zoom");
  const url = (location.pathname.slice(root.length) || "/") + queryString(params);
  if (url === watched) return main.dispatchEvent(new Event("patched"));
  watched = url;
  if (cause) main.ariaBusy = "true";
  watch(main, [url], ({ status, body }) => {
    const page = new DOMParser().parseFromString(body, "text/html");
    if (status === 200 || status === 404) {
      morph(main, page.querySelector("main"));
      // Projects come and go, and a run that is moved takes its page along.
      for (const part of ["#project-switcher", ".top nav", ".brand", "#new-run"]) {
        const [live, fresh] = [document, page].map((each) => each.querySelector(part));
        if (live && fresh) morph(live, fresh);
      }
      if (document.title !== page.title) document.title = page.title;
      if (cause) showError();
      if (cause) resetFields(cause === "form");
    } else if (cause) {
      showError(page.querySelector("[data-detail]")?.textContent ?? `The server answered ${status}.`);
    }
    cause = main.ariaBusy = null;
    main.dispatchEvent(new Event("patched"));
  });
}

/** Makes `params` the page's query, in a new history entry or, with `replaces`, in the current one. */
export function navigate(params, cause = "link", replaces = false) {
  const now = new URLSearchParams(location.search);
  if (["x", "y"].some((axis) => params.get(axis) !== now.get(axis))) params.delete("zoom");
  if (queryString(params) === queryString(now)) return;
  history[replaces ? "replaceState" : "pushState"](null, "", location.pathname + queryString(params));
  subscribe(cause);
}

/** Merges the form's fields into the current query, leaving out those that are empty or at their `data-default`. */
function queryOf(form) {
  const params = new URLSearchParams(location.search);
  const fields = new Map([...form.elements].map((field) => [field.name, field]));
  for (const name of [...fields.keys(), "offset"]) params.delete(name);
  for (const [name, value] of new FormData(form)) {
    if (value !== "" && value !== fields.get(name).dataset.default) params.append(name, value);
  }
  // Drop the parameters that applied only to an earlier choice.
  if (params.get("score") !== "window") params.delete("window");
  const now = new URLSearchParams(location.search);
  if (params.get("score") === "test" && now.get("score") !== "test") params.delete("rank_by");
  if (now.has("rank_by") && !params.has("rank_by")) params.delete("goal");
  if (params.get("env") !== now.get("env")) for (const name of ["task", "no_env"]) params.delete(name);
  return params;
}

function followLink(event) {
  const link = event.target.closest("a[href]:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.origin !== location.origin || link.pathname !== location.pathname || link.hash) return;
  event.preventDefault();
  const params = new URLSearchParams(link.search);
  for (const zoom of new URLSearchParams(location.search).getAll("zoom")) params.append("zoom", zoom);
  navigate(params);
  if ("top" in link.dataset || link.closest(".pager")) scrollTo(0, 0);
}

main.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-reloads]")) return;
  event.preventDefault();
  location.assign(location.pathname + queryString(queryOf(event.target)));
});

if (isLive) {
  main.addEventListener("change", ({ target }) => target.form?.matches("[data-auto-submit]") && target.form.requestSubmit());
  main.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-auto-submit]")) return;
    event.preventDefault();
    navigate(queryOf(event.target), "form");
  });
  main.addEventListener("click", followLink);
  addEventListener("popstate", () => subscribe("history"));
  subscribe();
}
