// A chart's zoom is in the address, as `zoom=NAME:FROM..TO`, with `,LOW..HIGH` after it if the values are limited too.

import { go } from "./navigation.js";

const PATTERN = /^(.*):([^:,]*)(?:,([^:,]*))?$/s;

function parseRange(text = "") {
  const range = text.split("..").map(parseFloat);
  return range.length === 2 && range.every(Number.isFinite) && range[0] < range[1] ? range : undefined;
}

/** With no more digits than a screen has pixels to show. */
function showRange(range) {
  const decimals = range && Math.min(Math.max(3 - Math.floor(Math.log10(range[1] - range[0])), 0), 100);
  return range ? range.map((end) => Number(end.toFixed(decimals))).join("..") : "";
}

/** On a logarithmic axis the end nearer to zero needs digits of its own. */
function showValues(range) {
  const digits = (end) => Math.min(Math.max(4 + Math.ceil(Math.log10(Math.abs(end) / (range[1] - range[0]))), 4), 17);
  return range.map((end) => Number(end.toPrecision(digits(end)))).join("..");
}

const zooms = () => new URLSearchParams(location.search).getAll("zoom").map((each) => PATTERN.exec(each)).filter(Boolean);

/** `{x, y}`, each a range or undefined. */
export function zoomOf(name) {
  const [, , x, y] = zooms().find((each) => each[1] === name) ?? [];
  return { x: parseRange(x), y: parseRange(y) };
}

export function setZoom(name, { x, y }) {
  const params = new URLSearchParams(location.search);
  params.delete("zoom");
  for (const [whole, other] of zooms()) if (other !== name) params.append("zoom", whole);
  if (x || y) params.append("zoom", `${name}:${showRange(x)}${y ? `,${showValues(y)}` : ""}`);
  go(params);
}

/** The range after a key: plus and minus zoom about its middle, and the arrows move it. */
export function afterKey(key, [from, to]) {
  const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1] };
  const quarter = (to - from) / 4;
  return Object.hasOwn(moves, key) ? [from + moves[key][0] * quarter, to + moves[key][1] * quarter] : undefined;
}
