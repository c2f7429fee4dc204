const form = document.querySelector("main form");
const button = form.querySelector("button");

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", () => (button.textContent = "Running…"));
addEventListener("pageshow", () => (button.textContent = "Run"));
