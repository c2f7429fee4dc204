// Small helpers for forms: comma-separated lists, plurals, and Copy buttons.

/** Splits text at commas. A word that contains a comma is written as a JSON string. */
export function parseWords(text) {
  const found = text.match(/\s*"(?:[^"\\]|\\.)*"\s*(?=,|$)|[^,]+/g) ?? [];
  const unquoted = (word) => {
    try {
      return word.startsWith('"') ? JSON.parse(word) : word;
    } catch {
      return word;
    }
  };
  return [...new Set(found.map((word) => unquoted(word.trim())).filter(Boolean))];
}

export const pluralize = (count, noun = "run") => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    // There is no clipboard on plain HTTP, except on loopback.
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  button.textContent = (await copy(document.getElementById(button.dataset.copy))) ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});
