// A chart's zoom is kept in the URL as `zoom=NAME:FROM..TO`, followed by `,LOW..HIGH` if the y axis is zoomed too.

const PATTERN = /^(.*):([^:,]*)(?:,([^:,]*))?$/s;

function parseRange(text = "") {
  const range = text.split("..").map(parseFloat);
  return range.length === 2 && range.every(Number.isFinite) && range[0] < range[1] ? range : undefined;
}

/** Formats a range of x, with no more digits than a screen can resolve. */
function formatXRange(range) {
  const decimals = range && Math.min(Math.max(3 - Math.floor(Math.log10(range[1] - range[0])), 0), 100);
  return range ? range.map((end) => Number(end.toFixed(decimals))).join("..") : "";
}

/** Formats a range of y. On a logarithmic axis the end nearer to zero needs digits of its own. */
function formatYRange(range) {
  const digits = (end) => Math.min(Math.max(4 + Math.ceil(Math.log10(Math.abs(end) / (range[1] - range[0]))), 4), 17);
  return range.map((end) => Number(end.toPrecision(digits(end)))).join("..");
}

const zooms = (query) => query.getAll("zoom").map((text) => PATTERN.exec(text)).filter(Boolean);

/** Returns a chart's zoom as `{x, y}`, each a range or undefined. */
export function zoomOf(name, query = new URLSearchParams(location.search)) {
  const [, , x, y] = zooms(query).find((match) => match[1] === name) ?? [];
  return { x: parseRange(x), y: parseRange(y) };
}

/** Returns a copy of the query in which the chart has this zoom. */
export function withZoom(query, name, { x, y }) {
  const params = new URLSearchParams(query);
  params.delete("zoom");
  for (const [text, other] of zooms(query)) if (other !== name) params.append("zoom", text);
  if (x || y) params.append("zoom", `${name}:${formatXRange(x)}${y ? `,${formatYRange(y)}` : ""}`);
  return params;
}

/** Returns the range after a key press: plus and minus zoom about its middle, and the arrows pan. */
export function rangeAfterKey(key, [from, to]) {
  const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1] };
  const quarter = (to - from) / 4;
  return Object.hasOwn(moves, key) ? [from + moves[key][0] * quarter, to + moves[key][1] * quarter] : undefined;
}
