// The results of a job's checks.

import { h, region } from "../dom.js";
import { badge, card } from "../widgets.js";
import { Output } from "./output.js";
import { hasReport } from "./report.js";

const verdict = (passed) => (passed ? badge("good", "Check passed") : badge("bad", "Check failed"));

export function checkResult({ command, passed, output }) {
  return h("div.call", h("div.command", h("code", `$ ${command}`), verdict(passed)), new Output().add(output).draw());
}

function checkRow([command, passed]) {
  const outcome = passed === null ? badge("quiet", "Not run") : badge(...(passed ? ["good", "Passed"] : ["bad", "Failed"]));
  return h("li", h("code", command), outcome);
}

/** The checks run in order, once for each report. Only the round for the newest report counts. */
export function checksSection() {
  const element = card("Checks");
  const update = region(element, (rows) => rows.length > 0 && [h("h2", "Checks"), h("ul.rows", rows.map(checkRow))]);
  let [job, round] = [null, []];

  function show(newest) {
    job = newest;
    const results = hasReport(job) ? job.check_results : round;
    update(job.checks.map((command, index) => [command, results[index]?.passed ?? null]));
  }

  function onEvents(events) {
    for (const event of events) {
      const isChecking = event.type === "check" || (event.type === "status" && event.text.startsWith("Checking: "));
      const isBackAtWork = event.type === "tool_call" && !event.helper;
      if (isBackAtWork || (isChecking && round.length === job.checks.length)) round = [];
      if (event.type === "check") round.push(event);
    }
    show(job);
  }

  return { element, show, onEvents };
}
