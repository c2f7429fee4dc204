// Calls to the REST API, and the parsing and formatting of what goes into them.

export const root = document.body.dataset.root;

const NO_ANSWER = "The server is not answering.";
const pendingKeys = new Map();

/** Returns the `Idempotency-Key` of a write. It stays the same until the server answers, even across a reload. */
function idempotencyKey(change) {
  // There is no `randomUUID` on plain HTTP, except on loopback.
  let key = pendingKeys.get(change) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    sessionStorage.setItem(change, (key = sessionStorage.getItem(change) ?? key));
  } catch {
    // The storage is off or full, so the key lasts as long as the page.
  }
  pendingKeys.set(change, key);
  return key;
}

function forgetKey(change) {
  pendingKeys.delete(change);
  try {
    sessionStorage.removeItem(change);
  } catch {
    // The storage is off.
  }
}

/**
 * Calls the API. An error response throws an Error with the server's message and its `problems`. A write that is
 * retried after a lost response reuses its `Idempotency-Key`, unless `state` has changed.
 */
export async function api(path, { method = "GET", body, state } = {}) {
  const change = method === "GET" ? undefined : JSON.stringify(["unanswered", method, root + path, body, state]);
  const headers = {};
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (change) headers["Idempotency-Key"] = idempotencyKey(change);
  let response, text, answer;
  try {
    response = await fetch(`${root}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Error(change ? `${NO_ANSWER} It is safe to try again.` : NO_ANSWER);
  }
  try {
    answer = JSON.parse(text);
  } catch {
    answer = null;
  }
  // After a proxy's 504, or a lost database, the change may have been made.
  if (change && response.status < 500) forgetKey(change);
  if (response.ok) return answer;
  const message = answer?.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { problems: answer?.problems });
}

/**
 * Parses an integer such as `100,000` or `1e5`. Anything else stays text, so that the server can say what is wrong.
 * That includes `100.000`, which is a hundred in some countries and a hundred thousand in others.
 */
export function parseInteger(text) {
  const digits = text.trim().replace(/[,_ ](?=\d{3}(\D|$))/g, "");
  return digits && Number.isFinite(Number(digits)) && !/\.\d{3}$/.test(digits) ? Number(digits) : text;
}

/** Parses a number or a JSON value such as `null`. Anything else stays text. */
export function parseValue(text) {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Formats a query string, with its question mark. Commas, slashes, colons and the like stay unescaped. */
export function queryString(params) {
  // In an object, a list stands for a parameter that is repeated.
  const pairs = Symbol.iterator in params ? params : Object.entries(params).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  const query = String(new URLSearchParams(pairs)).replace(/%(21|2C|2F|3A|3D|7E)/g, (escape) => decodeURIComponent(escape));
  return query && `?${query}`;
}

/** Adds a project to an address. By default it is the one that the page is about, if any. */
export function inProject(address, project = document.querySelector("main").dataset.project) {
  const [path, query] = address.split(/\?(.*)/s);
  const params = new URLSearchParams(query);
  if (project) params.set("project", project);
  return path + queryString(params);
}

/** The project in which to show something that was just queued: its own, or "-" for none if the page had one. */
export const homeOf = ({ project }) => project ?? (document.querySelector("main").dataset.project ? "-" : "");
