// Keeps a page current without wearing the API out, and rides out its restarts.

const QUICKEST_SECONDS = 1;
const LONGEST_RETRY_SECONDS = 10;
const HIDDEN_SECONDS = 60;

/** Waits for the time to pass, the signal to abort, or one of the `[target, type]` events. */
export function pause(seconds, signal, ...wakers) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const timer = setTimeout(end, seconds * 1000);
    function end() {
      clearTimeout(timer);
      over.abort();
      resolve();
    }
    for (const [target, type] of [[signal, "abort"], ...wakers]) {
      target.addEventListener(type, end, { signal: over.signal });
    }
    if (signal.aborted) end();
  });
}

export const VISIBILITY = [document, "visibilitychange"];

/** Spread out, so that the tabs that lost one API do not all come back at once. */
export function retrySeconds(failures) {
  return Math.min(1.5 ** failures / 2, LONGEST_RETRY_SECONDS) * (1 + Math.random() / 4);
}

export function setOffline(offline) {
  document.getElementById("offline").hidden = !offline;
}

/** Waits for an API that was away. True once it answers, and false once that is no longer `wanted()`. */
export async function untilBack(wanted) {
  for (let failures = 3; ; failures++) {
    await new Promise((resolve) => setTimeout(resolve, retrySeconds(failures) * 1000));
    if (!wanted()) return false;
    const response = await fetch("healthz", { cache: "no-store" }).catch(() => null);
    if (response?.ok) return wanted();
  }
}

/** The result of `load()`, tried until the API answers. Throws what cannot pass, or once the signal aborts. */
export async function persist(load, signal) {
  for (let failures = 0; ; failures++) {
    try {
      const value = await load();
      signal.throwIfAborted();
      setOffline(false);
      return value;
    } catch (error) {
      signal.throwIfAborted();
      setOffline(error.passes);
      if (!error.passes) throw error;
    }
    await pause(document.hidden ? HIDDEN_SECONDS : retrySeconds(failures), signal, VISIBILITY);
    signal.throwIfAborted();
  }
}

/** Loads and shows something again and again: ever more slowly while its `gist` stays the same. */
export class Poller extends EventTarget {
  #stale = false;

  /** Load again soon. However often this is called, there is at most one load a second. */
  nudge() {
    this.#stale = true;
    this.dispatchEvent(new Event("nudge"));
  }

  /** `slowestSeconds` is a number, or a function of what was loaded. */
  async run({ load, show, gist, quickestSeconds = QUICKEST_SECONDS, slowestSeconds, signal }) {
    let before, seconds;
    while (!signal.aborted) {
      this.#stale = false;
      const value = await persist(load, signal);
      show(value);
      const now = JSON.stringify(gist(value));
      const slowest = typeof slowestSeconds === "function" ? slowestSeconds(value) : slowestSeconds;
      seconds = now === before ? Math.min(seconds * 1.25, slowest) : quickestSeconds;
      before = now;
      await pause(QUICKEST_SECONDS, signal);
      if (this.#stale) continue;
      await pause(document.hidden ? HIDDEN_SECONDS : seconds, signal, VISIBILITY, [this, "nudge"]);
    }
  }
}
