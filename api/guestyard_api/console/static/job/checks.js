// The results of a job's checks.

import { h } from "../dom.js";
import { badge } from "../widgets.js";
import { Output } from "./output.js";

const ACCEPTANCE = { accepted: ["good", "Accepted"], unaccepted: ["bad", "Not accepted"], unchecked: ["quiet", "Not checked"] };

const verdict = (passed) => (passed ? badge("good", "Check passed") : badge("bad", "Check failed"));

export function checkResult({ command, passed, output }) {
  return h("div.call", h("div.command", h("code", `$ ${command}`), verdict(passed)), new Output().add(output).draw());
}

export function acceptanceBadge(acceptance, reason) {
  const [tone, text] = ACCEPTANCE[acceptance];
  return reason && badge(tone, reason === "nothing_to_check" ? text : `${text}: ${reason.replaceAll("_", " ")}`);
}

function checkRow(command, result) {
  const outcome = result ? badge(...(result.passed ? ["good", "Passed"] : ["bad", "Failed"])) : badge("quiet", "Not run");
  return h("li", h("code", command), outcome);
}

export function drawChecks({ checks, results }) {
  const rows = checks.map((command) => checkRow(command, results.findLast((result) => result.command === command)));
  return rows.length > 0 && [h("h2", "Checks"), h("ul.rows", rows)];
}
