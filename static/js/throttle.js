/** Runs `work` at once if it can. Calls that come meanwhile become one more run, after a pause. */
export function throttle(work, pauseMs) {
  let busy = false;
  let again = false;
  return async () => {
    again = true;
    if (busy) return;
    busy = true;
    while (again) {
      again = false;
      // A failure means that the server is away. The stream says so, and updates all when it is back.
      await work().catch((error) => console.warn(error));
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    busy = false;
  };
}
