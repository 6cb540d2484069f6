// The open question, with the ways to answer it.

import { h } from "../dom.js";
import { date } from "../text.js";
import { form } from "../widgets.js";

function inWords(label, button, send, oninput) {
  const text = h("textarea", { name: "text", rows: 1, required: true, placeholder: label, "aria-label": label, oninput });
  return form(() => send(text.value), h("div.composer", text, h("button", button)));
}

const oneOf = (send, buttons) => form((_, button) => button && send(button.value), h("div.buttons", buttons));

function confirmation(_question, answer, onTyping) {
  const buttons = [h("button.primary", { value: "run" }, "Run"), h("button", { value: "cancel" }, "Decline")];
  return [
    oneOf((decision) => answer({ decision }), buttons),
    inWords("Or say what should change", "Ask for a change", (text) => answer({ decision: "change", text }), onTyping),
  ];
}

function ask({ options }, answer) {
  const send = (text) => answer({ text });
  return [
    options.length > 0 && oneOf(send, options.map((option) => h("button", { value: option }, option))),
    inWords(options.length ? "Or answer in your own words" : "Your answer", "Answer", send),
  ];
}

function plan(_question, answer) {
  const buttons = [h("button.primary", { value: "approve" }, "Approve"), h("button", { value: "cancel" }, "Decline")];
  const send = (text) => answer({ text });
  return [oneOf(send, buttons), inWords("Or say what should change", "Ask for a change", send)];
}

const KINDS = {
  confirm: { heading: "Run this job?", controls: confirmation },
  ask: { heading: "The agent asks", controls: ask },
  plan: { heading: "Approve this plan?", controls: plan },
  operator: { heading: "On hold" },
  kept: { heading: "The guest is kept" },
};

/** Without `seen` and `deadline`, which change while the person is typing an answer. */
export function questionOf(job) {
  if (!job.question) return null;
  const { id, kind, text, options, plan: isPlan } = job.question;
  return { id, text, options, kind: isPlan ? "plan" : kind, quotes: kind === "confirm" && job.kind };
}

const SILENCE = { run: "runs", cancel: "is cancelled", fail: "fails", end: "ends" };
const SILENT = { operator: "no admin releases it", kept: "nobody uses it" };
const TYPING_GAP_MS = 1000;

export function silenceOf({ question }) {
  if (!question?.deadline) return null;
  const who = SILENT[question.kind] ?? "nobody answers";
  return `If ${who} by ${date(question.deadline)}, the job ${SILENCE[question.on_silence]}.`;
}

/** Gives an input handler that pushes a confirmation's deadline back. */
function reportTyping(question, typing) {
  let last = -Infinity;
  return () => {
    if (performance.now() - last < TYPING_GAP_MS) return;
    last = performance.now();
    typing(question.id);
  };
}

/** `act` is null for someone who may only look. `silence` is an element that the page keeps up to date. */
export function drawQuestion(question, act, typing, silence) {
  const answer = (fields) => act("answer", { question_id: question.id, ...fields });
  const { heading, controls } = KINDS[question.kind];
  return [
    h("h2", heading),
    h("p.prose", { "data-kind": question.quotes }, question.text),
    controls && (act ? controls(question, answer, reportTyping(question, typing)) : h("p.hint", "Only the job's owner can answer.")),
    silence,
  ];
}
