// Settings written on one line, as `learning_rate=1e-3, evaluation.every=5000`, and the fields of a spec that they mean.

import { parseInteger, parseValue } from "./api.js";

export const isObject = (value) => value?.constructor === Object;

/** Splits at the commas that are outside brackets and quotes, and come before another `name=`. */
function split(text) {
  const parts = [""];
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[^]/g)) {
    depth += ["[", "{"].includes(token) - ["]", "}"].includes(token);
    if (token === "," && !depth && !/^\d{3}\s*(,|$)/.test(text.slice(index + 1))) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

/** Returns each name with its value. Throws an Error that says what is wrong with the text. */
export function parsePairs(text) {
  const pairs = new Map();
  for (const part of split(text)) {
    const [, name, value] = part.match(/^([^=\s]+)\s*=\s*(.+)$/s) ?? [];
    if (!name) throw new Error(`"${part}" should be a name, = and a value`);
    if (pairs.has(name)) throw new Error(`${name} is given twice`);
    if (/^("(?:[^"\\]|\\.)*"|[^"=[{]*|[[{].*)$/s.test(value) === false) throw new Error(`put a comma between the settings in "${part}"`);
    pairs.set(name, /^\d{1,3}(,\d{3})+$/.test(value) ? parseInteger(value) : parseValue(value));
  }
  return pairs;
}

/** Parses changes, or a JSON object. A name that is none of `runFields` is a parameter. */
export function parseChanges(text, runFields) {
  if (text.startsWith("{")) {
    if (isObject(parseValue(text))) return parseValue(text);
    throw new Error("is not valid JSON");
  }
  const fields = {};
  for (const [name, value] of parsePairs(text)) {
    const path = name.split(".");
    if (!runFields.includes(path[0])) path.unshift("params");
    const last = path.pop();
    const parent = path.reduce((object, key) => (Object.hasOwn(object, key) ? object[key] : (object[key] = {})) ?? 0, fields);
    if (!isObject(parent) || Object.hasOwn(parent, last)) throw new Error(`${name} is given twice`);
    parent[last] = value;
  }
  return fields;
}

/** The reverse of `parseChanges`. What one line would not give back is written as JSON. */
export function writeChanges(fields, runFields) {
  const written = (value) => (typeof value === "string" && /^[a-z][\w:./-]*$/i.test(value) && parseValue(value) === value ? value : JSON.stringify(value));
  const pairs = Object.entries(fields).flatMap(([name, value]) =>
    isObject(value) ? Object.entries(value).map(([key, inner]) => [name === "params" ? key : `${name}.${key}`, inner]) : [[name, value]]);
  const text = pairs.map(([name, value]) => `${name}=${written(value)}`).join(", ");
  try {
    if (JSON.stringify(parseChanges(text, runFields)) === JSON.stringify(fields)) return text;
  } catch {
    // It is written as JSON.
  }
  return JSON.stringify(fields);
}
