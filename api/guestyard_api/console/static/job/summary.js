// The sections of a job's page that only restate the job.

import { h } from "../dom.js";
import { headline, isStalled, mayRunOn, standing } from "../states.js";
import { date, duration, sentence } from "../text.js";
import { badge, card, facts } from "../widgets.js";
import { section } from "./section.js";

export const titleSection = () =>
  section(h("h1"), (job) => [job.kind, headline(job)], ([kind, text]) => h("span", { "data-kind": kind }, text));

export const statusSection = () =>
  section(h("p.status", { role: "status" }), standing, ({ tone, label, text }) => [badge(tone, label), h("span", text)]);

function warningOf(job) {
  const noWorker = job.obstacle === "no_worker" && "No worker is running.";
  if (mayRunOn(job) || (job.state === "stopping" && isStalled(job))) {
    const what = job.state === "cancelled" ? "The cancel is not confirmed" : "The stop is not confirmed";
    return [noWorker, `${what}: the guest and its commands may still be running, until a worker switches it off.`];
  }
  return noWorker && [noWorker, "This job goes on once one has been started."];
}

export const warningSection = () =>
  section(h("p.problem", { role: "alert" }), warningOf, (sentences) => sentences.filter(Boolean).join(" "));

function detailsOf(job) {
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
    ["Network", [job.network ?? []].flat().join(", ")],
    ["Model", job.model],
    ["Attached", job.files?.map((file) => file.name).join(", ")],
    ["Steps", job.kind === "task" && `${job.steps} of at most ${job.limits.steps}`],
    ["Time", job.started_at && `${duration(job.seconds)} of at most ${duration(job.limits.seconds)}`],
    ["Tokens", job.usage.total_tokens > 0 && job.usage.total_tokens.toLocaleString()],
    ["Cost", job.usage.cost > 0 && job.usage.cost.toLocaleString(undefined, { maximumSignificantDigits: 3 })],
    ["Exit code", job.exit_code],
    ["Owner", job.owner],
    ["Created", date(job.created_at)],
    ["Labels", Object.entries(job.labels).map(([name, value]) => `${name}: ${value}`).join(", ")],
    ["Id", job.id],
  ];
}

export const detailsSection = () => section(card("Details"), detailsOf, (rows) => [h("h2", "Details"), facts(rows)]);
