// Zooming a chart on a page of the dashboard, which changes the page's URL.

import { navigate } from "./navigation.js";
import { withZoom } from "./zoom_query.js";

export { rangeAfterKey, zoomOf } from "./zoom_query.js";

export function setZoom(name, zoom) {
  navigate(withZoom(new URLSearchParams(location.search), name, zoom));
}
