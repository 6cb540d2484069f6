// Follows a job's events. Not with EventSource, which can send no key.

import { VISIBILITY, pause, persist, retrySeconds, setOffline } from "../live.js";
import { isFinal } from "../states.js";

// The API sends a comment every 15 s, so a longer silence is a dead connection.
const SILENCE_SECONDS = 45;

/** Reads one connection to its end. A browser allows six to a host, so a hidden tab gives its own up. */
async function readStream(api, id, after, onEvents, signal) {
  const over = new AbortController();
  const close = () => over.abort();
  for (const [target, type] of [[signal, "abort"], VISIBILITY]) {
    target.addEventListener(type, close, { signal: over.signal });
  }
  let watchdog = setTimeout(close, SILENCE_SECONDS * 1000);
  try {
    const response = await api.open(`jobs/${id}/events`, { headers: { "Last-Event-ID": after }, signal: over.signal });
    setOffline(false);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENCE_SECONDS * 1000);
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      onEvents(lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5))));
    }
  } catch (error) {
    if (!over.signal.aborted) throw error;
  } finally {
    clearTimeout(watchdog);
    close();
  }
}

/** Hands over each event once and in order, however often the connection breaks, up to the final state. */
export async function followEvents(api, id, onEvents, signal) {
  let [after, ended, fruitless] = [0, false, 0];

  function take(events) {
    if (!events.length) return;
    [after, fruitless] = [events.at(-1).id, 0];
    ended ||= events.some((event) => event.type === "state" && isFinal(event.state));
    onEvents(events);
  }

  while (!ended && !signal.aborted) {
    await persist(() => document.hidden || readStream(api, id, after, take, signal), signal);
    await pause(document.hidden ? 3600 : retrySeconds(fruitless++), signal, VISIBILITY);
  }
}
