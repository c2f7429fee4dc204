// Menus, which are `details.menu` with a `.popup`. One is open at a time. It closes on Escape, on a click or focus
// elsewhere, and once an item of a list is chosen. A live update leaves `open` alone.

{
  const EDGE = 8;
  const openMenus = () => document.querySelectorAll("details.menu[open]");
  const items = (menu) => [...menu.querySelectorAll(".popup.list > :is(a, button)")].filter((item) => item.offsetParent);

  function close(menu) {
    menu.open = false;
    menu.firstElementChild.focus({ preventScroll: true });
  }

  /** Moves the popup sideways into the window. The shift is kept on the root, where no update removes it. */
  function keepInWindow(menu) {
    const page = document.documentElement;
    page.style.setProperty("--popup-shift", "0px");
    const { left, right } = menu.querySelector(".popup").getBoundingClientRect();
    page.style.setProperty("--popup-shift", `${Math.max(EDGE - left, Math.min(0, page.clientWidth - EDGE - right))}px`);
  }

  function moveInList(event) {
    const menu = event.target.closest("details.menu:has(> .list)");
    if (!menu || !["ArrowDown", "ArrowUp", ...(menu.open ? ["Home", "End"] : [])].includes(event.key)) return;
    event.preventDefault();
    menu.open = true;
    const all = items(menu);
    const now = all.indexOf(event.target);
    all.at({ ArrowDown: (now + 1) % all.length, ArrowUp: Math.max(now, 0) - 1, Home: 0, End: -1 }[event.key])?.focus();
  }

  document.addEventListener("toggle", ({ target }) => target.matches(".menu[open]") && keepInWindow(target), true);
  addEventListener("resize", () => openMenus().forEach(keepInWindow));
  document.addEventListener("pointerdown", ({ target }) => {
    for (const menu of openMenus()) menu.open = menu.contains(target);
  });
  document.addEventListener("focusin", ({ target }) => {
    for (const menu of openMenus()) menu.open = menu.contains(target) || target.contains(menu);
  });
  document.addEventListener("keydown", (event) => (event.key === "Escape" ? openMenus().forEach(close) : moveInList(event)));
  document.addEventListener("click", ({ target }) => {
    const menu = target.closest(".popup.list > :is(a, button)")?.closest(".menu");
    if (menu?.contains(document.activeElement)) close(menu);
    else if (menu) menu.open = false;
    // A chip that is removed would take the focus with it.
    target.closest(".view-options .chips a")?.closest(".view-options").querySelector("summary").focus({ preventScroll: true });
  });
}
