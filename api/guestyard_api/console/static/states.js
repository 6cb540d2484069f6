// How a job's state and request are put to a person.

import { oneLine, sentence } from "./text.js";
import { reasonInWords, verdictInWords } from "./wording.js";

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
export const requestOf = (job) => job.task ?? job.script ?? (job.manual ? "A manual job" : "Recorded tool calls");

/** The request's first line, after any `#!`. */
export function headline(job) {
  const [first, more] = requestOf(job).replace(/^#!.*\n(?=\s*\S)/, "").trim().split("\n", 2);
  return oneLine(more === undefined ? first : `${first} …`, 140);
}

/** It has ended, and nobody has seen its guest stop. */
export const mayRunOn = (job) => isFinal(job.state) && Boolean(job.guest) && job.guest.state !== "stopped";

/** It is past the queue, and no worker has it. */
export const isStalled = (job) => Boolean(job.obstacle) && job.state !== "queued";

function ending(job) {
  const rejected = job.acceptance === "unaccepted" && sentence(verdictInWords(job.acceptance_reason ?? "unknown"));
  const text = [reasonInWords(job.reason), rejected].filter(Boolean).join(" · ");
  if (mayRunOn(job)) {
    const label = job.state === "cancelled" ? "Cancel not confirmed" : "Stop not confirmed";
    return { tone: "attention", label, text: [job.status, text].filter(Boolean).join(" · ") };
  }
  if (job.state === "done" && rejected) return { tone: "bad", label: "Not accepted", text };
  if (job.state === "done" && text) return { tone: "attention", label: "Cut short", text };
  return { ...STATES[job.state], text };
}

/** How a job stands, as a badge's `tone` and `label` and a line of `text`. Its state alone would often mislead. */
export function standing(job) {
  if (isFinal(job.state)) return ending(job);
  if (isStalled(job)) return { tone: "attention", label: "Stalled", text: job.status };
  if (job.question?.kind === "kept") {
    const { tone, label, text } = ending({ ...job, state: job.ends_as, guest: null });
    return { tone, label: `${label}, kept`, text };
  }
  const { tone, label } = STATES[job.state];
  const place = job.queue_position ? ` (about number ${job.queue_position})` : "";
  return { tone, label, text: job.status === label ? "" : job.status + place };
}
