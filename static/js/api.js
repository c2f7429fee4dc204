export const root = document.body.dataset.root;

const NO_ANSWER = "The server is not answering.";
const unanswered = new Map();

/** The key of a change, which lasts until it is answered, also through a reload. */
function keyFor(change) {
  // There is no `randomUUID` on plain HTTP, except on loopback.
  let key = unanswered.get(change) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    sessionStorage.setItem(change, (key = sessionStorage.getItem(change) ?? key));
  } catch {
    // The storage is off or full, so the key lasts as long as the page.
  }
  unanswered.set(change, key);
  return key;
}

function forgetKey(change) {
  unanswered.delete(change);
  try {
    sessionStorage.removeItem(change);
  } catch {
    // The storage is off.
  }
}

/** Calls the API. A refusal throws an Error with the server's message and its `problems`.
 * A change that is sent again for lack of an answer has the same `Idempotency-Key`, unless it is now
 * asked of another `state`. */
export async function api(path, { method = "GET", body, state } = {}) {
  const change = method === "GET" ? undefined : JSON.stringify(["unanswered", method, root + path, body, state]);
  const headers = {};
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (change) headers["Idempotency-Key"] = keyFor(change);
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

/** A whole number such as `100,000` or `1e5`. Anything else stays text, for the server to name what is wrong.
 * So does `100.000`, which is a hundred to some and a hundred thousand to others. */
export function whole(text) {
  const digits = text.trim().replace(/[,_ ](?=\d{3}(\D|$))/g, "");
  return digits && Number.isFinite(Number(digits)) && !/\.\d{3}$/.test(digits) ? Number(digits) : text;
}

/** A number, `null` or the like if it reads as one, and else the text. */
export function typed(text) {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A query with its question mark, and with signs such as commas, slashes and colons left as they are. */
export function readable(params) {
  // In an object, a list stands for a parameter that is repeated.
  const pairs = Symbol.iterator in params ? params : Object.entries(params).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const query = String(new URLSearchParams(pairs)).replace(/%(21|2C|2F|3A|3D|7E)/g, (escape) => decodeURIComponent(escape));
  return query && `?${query}`;
}
