// The API words its errors and reasons for programs. These are the same facts in the console's words.

import { sentence } from "./text.js";

const REWORDINGS = [
  [/String should have at most (\d+) characters/g, "must have at most $1 characters"],
  [/\w+ should have at most (\d+) items after validation, not \d+/g, "there can be at most $1"],
  [/^id_prefix: .*/, "An id has only digits and the letters a to f"],
  [/Input should be/g, "must be"],
  [/ \(\w+\.\w+\)/g, ""],
  [/ GET \/v1\/\S+ lists them\./, ""],
  [/Let some expire, or remove some with DELETE .*/, "Remove a file, or wait until the files of earlier jobs expire."],
  [/a plan waits for a person, and this job is unattended/, "this cannot go with “Never ask me a question”"],
  [/this job or its key asks a person to confirm; leave it out/, "this cannot go with a confirmation before starting"],
  [/pass the token or password as the secret GIT_TOKEN/, "put the token or password under “Token”"],
  [/That question is not open\. .*/, "That question has been answered, or has run out of time."],
  [/Submit a new job\./, "Start a new job."],
  [/Redis is not available/, "Guestyard cannot reach its database"],
];

export const inPlainWords = (detail) => REWORDINGS.reduce((text, [from, to]) => text.replace(from, to), detail);

const REASONS = {
  completed: "",
  script_failed: "The script failed",
  replay_diverged: "A replayed call went differently",
  time_limit: "Ran out of time",
  step_limit: "Ran out of steps",
  token_limit: "Ran out of tokens",
  cost_limit: "Reached its limit of cost",
  model_error: "The model failed",
  start_failed: "It could not be started",
  setup_failed: "The clone or a setup command failed",
  guest_lost: "The guest was lost",
  crashed: "It crashed again and again",
  save_failed: "Some of its work could not be saved",
  user: "On request",
  unconfirmed: "Nobody confirmed it in time",
  unanswered: "Nobody answered in time",
  abandoned: "Its caller left",
  idle: "Nobody used it for too long",
};

/** Why a job ended. Empty if it simply did. */
export const reasonInWords = (reason) => REASONS[reason] ?? sentence(reason ?? "");

const VERDICTS = {
  checks_passed: "checks passed",
  checks_failed: "checks failed",
  result_invalid: "the result does not fit its schema",
  review_passed: "the reviewer passed it",
  review_failed: "the reviewer found faults",
  review_unavailable: "no reviewer answered",
  nothing_to_check: "",
  cut_short: "it ended first",
};

export const verdictInWords = (reason) => VERDICTS[reason] ?? reason.replaceAll("_", " ");
