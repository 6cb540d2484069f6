// A job's report, with the service's verdict on it.

import { h } from "../dom.js";
import { isFinal } from "../states.js";
import { badge, card, folded, outsideLink } from "../widgets.js";
import { verdictInWords } from "../wording.js";
import { section } from "./section.js";

const ACCEPTANCE = { accepted: ["good", "Accepted"], unaccepted: ["bad", "Not accepted"], unchecked: ["quiet", "Not checked"] };

function acceptanceBadge(acceptance, reason) {
  const [tone, text] = ACCEPTANCE[acceptance];
  return reason && badge(tone, [text, verdictInWords(reason)].filter(Boolean).join(": "));
}

export const hasReport = (job) => isFinal(job.state) || Boolean(job.ends_as);

function reportOf(job) {
  const { kind, report, acceptance, acceptance_reason, release_url, release_note } = job;
  return hasReport(job) && { kind, report: report ?? "", acceptance, acceptance_reason, release_url, release_note };
}

function drawReport({ kind, report, acceptance, acceptance_reason, release_url, release_note }) {
  return [
    h("div.card-head", h("h2", "Report"), acceptanceBadge(acceptance, acceptance_reason)),
    // A script's output ends with what matters most.
    folded(h("p.prose", { "data-kind": kind }, report), report, { fromEnd: kind === "script" }),
    release_url && h("div.buttons", outsideLink("a.button.primary", release_url, "Open the release")),
    release_note && h("p.hint", release_note),
  ];
}

export const reportSection = () => section(card("Report"), reportOf, drawReport);
