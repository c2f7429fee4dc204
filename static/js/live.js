// The page's single event stream, on which the server sends the content of each watched URL whenever it changes.

import { queryString, root } from "./api.js";

const status = document.getElementById("connection");
const watchers = new Map();
let source;
let connectedTo;

/** Reconnects after a refusal. An EventSource hides the status, so a fetch checks whether the login has expired. */
async function reconnect() {
  const answer = await fetch(`${root}/api/v1/runs?limit=0`).catch(() => null);
  if (answer?.status === 401) location.reload();
  else setTimeout(connect, 2000);
}

function connect() {
  const urls = new Set([...watchers.values()].flatMap((watcher) => watcher.urls));
  // A browser allows six connections to a host, so tabs in the background give theirs up.
  const query = document.hidden ? "" : queryString([...urls].map((url) => ["url", url]));
  if (query === connectedTo && source?.readyState !== EventSource.CLOSED) return;
  source?.close();
  connectedTo = query;
  if (!query) return;
  source = new EventSource(`${root}/live${query}`);
  source.onopen = () => (status.textContent = "");
  source.onmessage = (event) => {
    const message = JSON.parse(event.data);
    for (const watcher of [...watchers.values()]) {
      // A new connection repeats what has not changed.
      if (!watcher.urls.includes(message.url) || watcher.seen.get(message.url) === event.data) continue;
      watcher.seen.set(message.url, event.data);
      watcher.receive(message);
    }
  };
  source.onerror = () => {
    status.textContent = "Not connected; retrying";
    // The browser retries by itself, except after an answer that is not a stream, such as a proxy's.
    if (source.readyState === EventSource.CLOSED) reconnect();
  };
}

/** Sets the URLs that `owner` watches. `receive` gets `{url, status, body}` for each, now and after every change. */
export function watch(owner, urls, receive) {
  if (urls.length) watchers.set(owner, { urls, receive, seen: new Map() });
  else watchers.delete(owner);
  // A new connection starts with everything, which a new watcher needs even if its URLs are not new.
  connectedTo = undefined;
  queueMicrotask(connect);
}

document.addEventListener("visibilitychange", connect);
