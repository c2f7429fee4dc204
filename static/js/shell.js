// What every page has: the theme, the project switcher, and the key that searches.
// It is not a module, so that it runs before anything is painted.

{
  const page = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");

  /** Calls `use` with the local storage. If the browser refuses, a chosen theme lasts only for this page. */
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };

  const show = (theme = withStorage((storage) => storage.getItem("theme")) ?? systemTheme()) => {
    page.dataset.theme = theme;
    // Swagger's style sheet goes by this class.
    page.classList.toggle("dark-mode", theme === "dark");
    document.getElementById("theme")?.setAttribute("aria-pressed", theme === "dark");
    document.dispatchEvent(new Event("themechange"));
  };

  show();
  system.addEventListener("change", () => show());
  addEventListener("storage", () => show());
  addEventListener("pageshow", ({ persisted }) => persisted && show());
  addEventListener("DOMContentLoaded", () => document.getElementById("theme").setAttribute("aria-pressed", page.dataset.theme === "dark"));

  addEventListener("click", ({ target }) => {
    if (!target.closest("#theme")) return;
    const theme = page.dataset.theme === "dark" ? "light" : "dark";
    // Choosing the system's theme goes back to following the system.
    withStorage((storage) => (theme === systemTheme() ? storage.removeItem("theme") : storage.setItem("theme", theme)));
    show(theme);
  });

  addEventListener("change", ({ target }) => {
    if (!target.matches("#project-switcher select")) return;
    const { root } = document.body.dataset;
    const path = location.pathname.slice(root.length);
    // A form or a query is kept. Other parameters and ids name what the other project does not have.
    const isKept = /^\/(sql|submit(\/.*)?)$/.test(path);
    const params = new URLSearchParams(isKept ? location.search : "");
    params.delete("project");
    if (target.value) params.set("project", target.value);
    location.assign(root + (isKept ? path : `/${path.split("/")[1] ?? ""}`) + (params.size ? `?${params}` : ""));
  });
  // Back may bring a page out of the browser's cache, with the choice that left it.
  addEventListener("pageshow", () => {
    for (const option of document.querySelectorAll("#project-switcher option")) option.selected = option.defaultSelected;
  });

  addEventListener("keydown", (event) => {
    const search = document.querySelector("main [type=search]");
    if (event.key !== "/" || !search || event.target.closest("input, textarea, select")) return;
    event.preventDefault();
    search.focus();
  });
}
