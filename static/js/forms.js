// What the pages of runs share: lists of words, and buttons that copy.

/** The words between commas. One that holds a comma is written in JSON's quotes. */
export function words(text) {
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

export const counted = (count, noun = "run") => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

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
