// The results of a job's checks.

import { h } from "../dom.js";
import { badge } from "../widgets.js";
import { Output } from "./output.js";

const ACCEPTANCE = { accepted: ["good", "Accepted"], unaccepted: ["bad", "Not accepted"] };
const REASONS = {
  checks_passed: "Every check passed.",
  checks_failed: "A check still fails.",
  review_passed: "A review of the work found no fault.",
  review_failed: "A review of the work found faults.",
  review_unavailable: "The work could not be reviewed.",
  nothing_to_check: "Nothing checked this report.",
  cut_short: "The job ended before its work was checked.",
};

const verdict = (passed) => (passed ? badge("good", "Check passed") : badge("bad", "Check failed"));

export function checkResult({ command, passed, output }) {
  return h("div.call", h("div.command", h("code", `$ ${command}`), verdict(passed)), new Output().add(output).draw());
}

export const acceptanceBadge = (acceptance) => ACCEPTANCE[acceptance] && badge(...ACCEPTANCE[acceptance]);
export const whyAccepted = (reason) => REASONS[reason] && h("p.hint", REASONS[reason]);

function checkRow(command, result) {
  const outcome = result ? badge(...(result.passed ? ["good", "Passed"] : ["bad", "Failed"])) : badge("quiet", "Not run");
  return h("li", h("code", command), outcome);
}

export function drawChecks({ checks, results }) {
  const rows = checks.map((command) => checkRow(command, results.findLast((result) => result.command === command)));
  return rows.length > 0 && [h("h2", "Checks"), h("ul.rows", rows)];
}
