// Makes a live element match a newly rendered one by changing only what differs, so that focus,
// selection, scrolling and half-made clicks survive an update. Children are matched by `data-key`,
// and what is inside an element with `data-keep` is left to the script that filled it.

const keyOf = (node) => node.dataset?.key ?? node.dateTime ?? (node.nodeName === "OPTION" ? node.value : null);

function copyAttributes(live, fresh) {
  const kept = live.hasAttribute("data-keep");
  for (const { name } of [...live.attributes]) {
    if (!kept && name !== "open" && !fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!(kept && name === "class") && live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
}

export function morph(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(live, fresh);
  if (live.hasAttribute("data-keep")) return;

  const unused = new Set(live.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    for (const candidate of unused) {
      if (candidate.nodeName === child.nodeName && keyOf(candidate) === keyOf(child)) {
        unused.delete(candidate);
        morph(candidate, child);
        return candidate;
      }
    }
    return child;
  });
  for (const node of unused) node.remove();
  wanted.forEach((node, place) => {
    // Moving an element takes the focus from it, so whatever is in its way is moved instead.
    while (node.contains(document.activeElement) && live.childNodes[place] !== node) live.append(live.childNodes[place]);
    if (live.childNodes[place] !== node) live.insertBefore(node, live.childNodes[place] ?? null);
  });
}
