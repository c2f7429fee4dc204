import { root } from "./api.js";

/** Calls `changed` with a run's id whenever that run changes, and with nothing when any may have. */
export function followEvents(changed) {
  const status = document.getElementById("connection");
  let source;

  function connect() {
    source?.close();
    // A browser allows six connections to a host, so tabs in the background give theirs up.
    if (document.hidden) return;
    source = new EventSource(`${root}/api/v1/events`);
    source.addEventListener("resync", () => {
      status.textContent = "";
      changed();
    });
    for (const name of ["points", "state", "changed", "removed"]) {
      source.addEventListener(name, (event) => changed(JSON.parse(event.data).run));
    }
    source.onerror = () => {
      status.textContent = "Not connected; retrying";
      // The browser retries by itself, except after an error from a proxy.
      if (source.readyState === EventSource.CLOSED) setTimeout(connect, 2000);
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
