// The API page, which is Swagger UI.

import { root } from "./api.js";

const page = document.getElementById("swagger-ui");

/** Swagger leaves fields unnamed, puts links inside buttons, and has boxes that only a mouse can scroll. */
function fixAccessibility() {
  for (const field of page.querySelectorAll(":is(select, textarea, input):not([aria-label])")) {
    field.ariaLabel = field.closest("[data-param-name]")?.dataset.paramName ?? (field.matches("textarea") ? "Request body" : "Choice");
  }
  for (const link of page.querySelectorAll("button a[href]")) link.removeAttribute("href");
  for (const box of page.querySelectorAll("pre.microlight:not([tabindex]), .table-container:not([tabindex])")) box.tabIndex = 0;
}

new MutationObserver(fixAccessibility).observe(page, { childList: true, subtree: true });
SwaggerUIBundle({ url: `${root}/openapi.json`, domNode: page, deepLinking: true, validatorUrl: null });
