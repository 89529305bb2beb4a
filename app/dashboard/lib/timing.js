// Waiting and repeating, for as long as a page is open.

const HIDDEN_MILLISECONDS = 15_000;

/** Resolves after the time, or as soon as the signal is aborted. */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

/**
 * Runs `task` again and again, never twice at once; it may return the next pause. The function
 * that is returned runs it now.
 *
 * Pages poll where they could stream: a browser opens only six connections to a server, over all
 * of its tabs, and each stream would hold one for good.
 */
export function poll({ signal, fail }, milliseconds, task) {
  let alarm;
  const wake = () => alarm.abort();
  document.addEventListener("visibilitychange", () => document.hidden || wake(), { signal });
  (async () => {
    while (!signal.aborted) {
      alarm = new AbortController();
      await null; // The caller finishes setting up first.
      const pause = (await task()) ?? milliseconds;
      await sleep(document.hidden ? HIDDEN_MILLISECONDS : pause, alarm.signal);
    }
  })().catch(fail);
  return wake;
}

export function debounced(milliseconds, signal, action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || action(), milliseconds);
  };
}
