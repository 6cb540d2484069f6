// A job's report, with the service's verdict on it, and its result.

import { fill, h, region } from "../dom.js";
import { drawMarkdown } from "../markdown.js";
import { isFinal } from "../states.js";
import { badge, card, folded, outsideLink } from "../widgets.js";
import { verdictInWords } from "../wording.js";

const ACCEPTANCE = { accepted: ["good", "Accepted"], unaccepted: ["bad", "Not accepted"], unchecked: ["quiet", "Not checked"] };

function acceptanceBadge(acceptance, reason) {
  const [tone, text] = ACCEPTANCE[acceptance];
  return reason && badge(tone, [text, verdictInWords(reason)].filter(Boolean).join(": "));
}

export const hasReport = (job) => isFinal(job.state) || Boolean(job.ends_as);

function reportOf(job) {
  const { kind, report, acceptance, acceptance_reason, release_url, release_note } = job;
  return hasReport(job) && { kind, text: report ?? "", acceptance, acceptance_reason, release_url, release_note };
}

function drawText({ kind, text, tree }) {
  // A script's output ends with what matters most.
  const plain = () => folded(h("p.prose", { "data-kind": kind }, text), text, { fromEnd: kind === "script" });
  const formatted = () => folded(drawMarkdown(tree), text);
  if (!tree) return plain();
  let isPlain = false;
  function onclick() {
    isPlain = !isPlain;
    fill(body, isPlain ? plain() : formatted());
    fill(toggle, isPlain ? "Show it formatted" : "Show it as written");
  }
  const [body, toggle] = [h("div", formatted()), h("button.plain.aside", { onclick }, "Show it as written")];
  return [body, toggle];
}

function drawReport(report) {
  const { acceptance, acceptance_reason, release_url, release_note, problem } = report;
  return [
    h("div.card-head", h("h2", "Report"), acceptanceBadge(acceptance, acceptance_reason)),
    drawText(report),
    problem && h("p.hint", `Its formatting and its result could not be loaded. ${problem}`),
    release_url && h("div.buttons", outsideLink("a.button.primary", release_url, "Open the release")),
    release_note && h("p.hint", release_note),
  ];
}

const drawResult = (text) => [h("h2", "Result"), folded(h("pre", text), text)];

export function reportSection({ api, id }) {
  const cards = [card("Report"), card("Result")];
  const [showReport, showResult] = [region(cards[0], drawReport), region(cards[1], drawResult)];
  let wanted;

  /** The job has the text already, so the report is shown even if this fails. */
  async function formatted(text) {
    const reply = await api.get(`jobs/${id}/report`).catch((error) => ({ text, problem: error.message }));
    return reply.text === text ? reply : {};
  }

  async function show(job) {
    const report = reportOf(job);
    const version = JSON.stringify(report);
    if (version === wanted) return;
    wanted = version;
    const { tree, result, problem } = report.kind === "task" ? await formatted(report.text) : {};
    if (version !== wanted) return;
    showReport(report && { ...report, tree, problem });
    showResult(result);
    if (problem) wanted = null;
  }

  return { element: h("div.contents", cards), show };
}
