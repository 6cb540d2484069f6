// The open question, with the ways to answer it.

import { h } from "../dom.js";
import { form } from "../widgets.js";

const HEADINGS = { confirm: "Run this job?", ask: "The agent asks", operator: "On hold" };

function inWords(label, button, send) {
  const text = h("textarea", { name: "text", rows: 1, required: true, placeholder: label, "aria-label": label });
  return form(() => send(text.value), h("div.composer", text, h("button", button)));
}

const oneOf = (send, buttons) => form((_, button) => button && send(button.value), h("div.buttons", buttons));

function confirmation(_question, answer) {
  const buttons = [h("button.primary", { value: "run" }, "Run"), h("button", { value: "cancel" }, "Decline")];
  return [
    oneOf((decision) => answer({ decision }), buttons),
    inWords("Or say what should change", "Ask for a change", (text) => answer({ decision: "change", text })),
  ];
}

function ask({ options }, answer) {
  const send = (text) => answer({ text });
  return [
    options.length > 0 && oneOf(send, options.map((option) => h("button", { value: option }, option))),
    inWords(options.length ? "Or answer in your own words" : "Your answer", "Answer", send),
  ];
}

/** `act` is null for someone who may only look. */
export function drawQuestion(question, act) {
  const answer = (fields) => act("answer", { question_id: question.id, ...fields });
  const controls = { confirm: confirmation, ask }[question.kind];
  return [
    h("h2", HEADINGS[question.kind]),
    h("p.prose", { "data-kind": question.script && "script" }, question.text),
    act ? controls?.(question, answer) : controls && h("p.hint", "Only the job's owner can answer."),
  ];
}
