// The card with a job's whole request, its timeline, and the boxes for a message to the agent and for a command.

import { h } from "../dom.js";
import { downloadButton } from "../downloads.js";
import { problemLine } from "../forms.js";
import { headline, requestOf } from "../states.js";
import { commandSection } from "./command.js";
import { messageSection } from "./message.js";
import { section, together } from "./section.js";
import { Timeline } from "./timeline.js";

/** The whole request, if neither the heading nor a confirmation already shows it. */
function longRequest(job) {
  const text = requestOf(job).trim();
  return text !== headline(job) && job.state !== "confirming" && { kind: job.kind, text };
}

function drawRequest({ kind, text }) {
  return h("details", h("summary", `The whole ${kind}`), h("p.prose", { "data-kind": kind }, text));
}

export function activitySection(context) {
  const { api, id } = context;
  const path = `jobs/${id}/transcript`;
  let entries = [];

  async function recorded(callId) {
    const result = () => entries.findLast((entry) => entry.call_id === callId && "output" in entry);
    if (!result()) ({ entries } = await api.get(path));
    return result().output;
  }

  const timeline = new Timeline(api.readOnly ? null : recorded);
  const problem = problemLine();
  const download = !api.readOnly && downloadButton("button.plain", { api, path, name: `${id}.json` }, problem, "Download the transcript");
  return together(h("section.card", h("div.card-head", h("h2", "Timeline"), download), problem.element), [
    section(h("div"), longRequest, drawRequest),
    { element: timeline.element, show: (job) => timeline.show(job), onEvents: (events) => timeline.add(events) },
    context.act && messageSection(context),
    context.act && commandSection(context),
  ]);
}
