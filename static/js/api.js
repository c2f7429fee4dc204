export const root = document.body.dataset.root;

/** Calls the API. A refusal throws an Error with the server's message and its `problems`. */
export async function api(path, { method = "GET", body, headers = {} } = {}) {
  if (body !== undefined) headers = { "Content-Type": "application/json", ...headers };
  let response;
  try {
    response = await fetch(`${root}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
  } catch {
    throw new Error("The server is not answering.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw Object.assign(new Error(answer?.detail ?? response.statusText), { problems: answer?.problems });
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
