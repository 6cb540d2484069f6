// The parts of a job's page that only restate the job.

import { h } from "../dom.js";
import { STATES, headline, isFinal, requestOf, stateBadge } from "../states.js";
import { date, duration, sentence } from "../text.js";
import { facts, outsideLink } from "../widgets.js";
import { acceptanceBadge } from "./checks.js";

export function statusOf(job) {
  if (job.guest?.state === "stop_pending") return { state: job.state, text: job.status };
  if (isFinal(job.state)) return { state: job.state, text: job.reason !== "completed" && sentence(job.reason) };
  const place = job.queue_position ? ` (about number ${job.queue_position})` : "";
  return { state: job.state, text: job.status !== STATES[job.state].label && job.status + place };
}

export const drawStatus = ({ state, text }) => [stateBadge(state), h("span", text)];

/** The whole request, if neither the heading nor a confirmation already shows it. */
export function longRequest(job) {
  const text = requestOf(job).trim();
  return text !== headline(job) && job.state !== "confirming" && { kind: job.kind, text };
}

export function drawRequest({ kind, text }) {
  return h("details", h("summary", `The whole ${kind}`), h("p.prose", { "data-kind": kind }, text));
}

export function drawReport({ kind, report, acceptance, acceptance_reason, release_url, release_note }) {
  return [
    h("div.card-head", h("h2", "Report"), acceptanceBadge(acceptance, acceptance_reason)),
    h("p.prose", { "data-kind": kind }, report),
    release_url && h("div.buttons", outsideLink("a.button.primary", release_url, "Open the release")),
    release_note && h("p.hint", release_note),
  ];
}

function hostsOf(job, outcome) {
  const hosts = job.network_use?.hosts.filter((each) => each.outcome === outcome);
  return hosts?.map((each) => each.host).join(", ");
}

export function detailsOf(job) {
  const guestState = job.guest?.state === "stop_pending" ? "not yet confirmed off" : job.guest?.state;
  return [
    ["Image", job.image],
    ["Guest", job.guest && `${sentence(guestState)}, at ${job.guest.instance}`],
    ["Confirmed", job.ran_unconfirmed && "No, it went ahead when nobody answered"],
    ["Project", job.project],
    ["Cloned", job.source?.git && [job.source.git, job.source.ref].filter(Boolean).join(" at ")],
    ["Variables", Object.keys(job.env).join(", ")],
    ["Secrets", job.secret_names.join(", ")],
    ["Agent", job.agent],
    ["Model", job.model],
    ["Attached", job.files?.map((file) => file.name).join(", ")],
    ["Steps", job.kind === "task" && `${job.steps} of at most ${job.limits.steps}`],
    ["Time", job.started_at && duration(job.seconds)],
    ["Tokens", job.usage.total_tokens > 0 && job.usage.total_tokens.toLocaleString()],
    ["Cost", job.usage.cost > 0 && job.usage.cost.toLocaleString(undefined, { maximumSignificantDigits: 3 })],
    ["Reached", hostsOf(job, "reached")],
    ["Refused", hostsOf(job, "refused")],
    ["No answer", hostsOf(job, "failed")],
    ["Exit code", job.exit_code],
    ["Owner", job.owner],
    ["Created", date(job.created_at)],
    ["Labels", Object.entries(job.labels).map(([name, value]) => `${name}: ${value}`).join(", ")],
    ["Id", job.id],
  ];
}

export const drawDetails = (rows) => [h("h2", "Details"), facts(rows)];
