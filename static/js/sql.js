// The SQL page: Ctrl+Enter, and keeping the query in step with its result.

const form = document.querySelector("main form");
const button = form.querySelector("button");

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", () => {
  button.textContent = "Running…";
  history.replaceState({ wasRun: true }, "");
});
addEventListener("pageshow", () => {
  button.textContent = "Run";
  // After Back the browser restores the next page's query above this page's result. A query that was never run stays.
  if (history.state?.wasRun) form.reset();
  history.replaceState(null, "");
});
