// How a job's state and request are put to a person.

import { oneLine } from "./text.js";
import { badge } from "./widgets.js";

export const STATES = {
  confirming: { label: "To confirm", tone: "attention" },
  waiting: { label: "Waiting", tone: "attention" },
  queued: { label: "Queued", tone: "quiet" },
  starting: { label: "Starting", tone: "busy" },
  running: { label: "Running", tone: "busy" },
  stopping: { label: "Stopping", tone: "busy" },
  done: { label: "Done", tone: "good", final: true },
  failed: { label: "Failed", tone: "bad", final: true },
  cancelled: { label: "Cancelled", tone: "quiet", final: true },
};

export const isFinal = (state) => Boolean(STATES[state].final);
export const stateBadge = (state) => badge(STATES[state].tone, STATES[state].label);
export const requestOf = (job) => job.task ?? job.script ?? (job.manual ? "A manual job" : "Recorded tool calls");

/** The request's first line, after any `#!`. */
export function headline(job) {
  const [first, more] = requestOf(job).replace(/^#!.*\n(?=\s*\S)/, "").trim().split("\n", 2);
  return oneLine(more === undefined ? first : `${first} …`, 140);
}
