// The open question, with the ways to answer it.

import { h, region } from "../dom.js";
import { draft, draftText } from "../drafts.js";
import { form, textBox } from "../forms.js";
import { exactDate, timeLeft } from "../text.js";
import { card, folded } from "../widgets.js";
import { section, together } from "./section.js";

const TYPING_GAP_MS = 1000;
// For this long after an answer, the next question takes no click.
const SETTLING_MS = 1000;

const CHANGE = ["Or say what should change", "Ask for a change"];
const option = (text, fields, selector = "button") => ({ text, fields, selector });

/** Each kind's `options`, and its box for `words`: a label, a button, and the fields that go with the text. */
const KINDS = {
  confirm: () => ({
    heading: "Run this job?",
    options: [option("Run", { decision: "run" }, "button.primary"), option("Decline", { decision: "cancel" })],
    words: [...CHANGE, { decision: "change" }],
  }),
  ask: ({ options }) => ({
    heading: "The agent asks",
    options: options.map((text) => option(text, { text })),
    words: [options.length ? "Or answer in your own words" : "Your answer", "Answer"],
  }),
  plan: () => ({
    heading: "Approve this plan?",
    options: [option("Approve", { text: "approve" }, "button.primary"), option("Decline", { text: "cancel" })],
    words: CHANGE,
  }),
  operator: () => ({ heading: "On hold" }),
  kept: () => ({ heading: "The guest is kept" }),
};

/** Without `seen` and `deadline`, which change while the person is typing an answer. */
function questionOf(job) {
  if (!job.question) return null;
  const { id, kind, text, options, plan: isPlan } = job.question;
  return { id, text, options, kind: isPlan ? "plan" : kind, quotes: kind === "confirm" && job.kind };
}

const SILENCE = { run: "runs", cancel: "is cancelled", fail: "fails", end: "ends" };
const SILENT = { operator: "no admin releases it", kept: "nobody uses it" };

function silenceOf(question) {
  if (!question?.deadline) return "";
  const who = SILENT[question.kind] ?? "nobody answers";
  return `If ${who} by ${exactDate(question.deadline)} (${timeLeft(question.deadline)}), the job ${SILENCE[question.on_silence]}.`;
}

/** The forms that answer a question. What is typed in them is kept by the question's id. */
class Answers {
  #context;
  #drafts;
  #answeredAt = -Infinity;
  #typedAt = -Infinity;
  #sending = null;

  constructor(context) {
    this.#context = context;
    this.#drafts = draft(context.me, `answers ${context.id}`);
  }

  draw(question, { options, words }) {
    return [options.length > 0 && this.#options(question, options), this.#words(question, ...words)];
  }

  /** Pairs of an id and a text, typed for questions that are not open now. */
  unsent(open) {
    return Object.entries(this.#drafts.get() ?? {}).filter(([id, text]) => text && id !== open?.id && id !== this.#sending);
  }

  keep(id, text) {
    this.#drafts.set({ ...this.#drafts.get(), [id]: text || undefined });
  }

  async #send(question, fields) {
    [this.#answeredAt, this.#sending] = [performance.now(), question.id];
    try {
      await this.#context.act("answer", { question_id: question.id, ...fields });
    } finally {
      this.#sending = null;
    }
  }

  #options(question, options) {
    // The second half of a double click was meant for whatever stood here before.
    const onclick = (event) => {
      if (event.detail > 1) event.preventDefault();
    };
    const buttons = options.map(({ selector, text }, value) => h(selector, { value, onclick }, text));
    const send = (_, button) => button && !button.ariaDisabled && this.#send(question, options[button.value].fields);
    const settling = this.#answeredAt + SETTLING_MS - performance.now();
    for (const button of settling > 0 ? buttons : []) {
      button.ariaDisabled = "true";
      setTimeout(() => (button.ariaDisabled = null), settling);
    }
    return form(send, h("div.buttons", buttons));
  }

  #words(question, label, button, fields) {
    const box = textBox(label);
    const typed = draftText(box, { get: () => this.#drafts.get()?.[question.id], set: (text) => this.keep(question.id, text) });
    if (question.kind === "confirm") box.oninput = () => this.#reportTyping(question);
    const send = async () => {
      const text = box.value;
      await this.#send(question, { ...fields, text });
      typed.sent(text);
    };
    return form(send, h("div.composer", box, h("button", button)));
  }

  /** Pushes a confirmation's deadline back. The reply is not shown, because an answer may overtake it. */
  #reportTyping(question) {
    const { api, id, refresh } = this.#context;
    if (performance.now() - this.#typedAt < TYPING_GAP_MS) return;
    this.#typedAt = performance.now();
    api.post(`jobs/${id}/typing`, { question_id: question.id }).catch(() => {}).finally(refresh);
  }
}

function unsentSection(answers) {
  const element = card("Not sent");
  let open;
  const refresh = () => update(answers.unsent(open));
  function drawText([id, text]) {
    const onclick = () => {
      answers.keep(id, "");
      refresh();
    };
    return [h("p.prose", text), h("div.buttons", h("button", { onclick }, "Discard"))];
  }
  const why = "You typed this for a question that is not open now. If it opens again, so does your text.";
  const update = region(element, (texts) => texts.length > 0 && [h("h2", "Not sent"), h("p.hint", why), texts.map(drawText)]);
  function show(job) {
    open = job.question;
    refresh();
  }
  return { element, show };
}

export function questionSection(context) {
  const answers = context.act && new Answers(context);
  const silence = h("p.hint");
  const showSilence = region(silence, (text) => text);
  let open;

  function draw(question) {
    const kind = KINDS[question.kind](question);
    return [
      h("h2", kind.heading),
      folded(h("p.prose", { "data-kind": question.quotes }, question.text), question.text),
      kind.options && (answers ? answers.draw(question, kind) : h("p.hint", "Only the job's owner can answer.")),
      silence,
    ];
  }

  function pick(job) {
    open = job.question;
    showSilence(silenceOf(open));
    return questionOf(job);
  }

  const ticking = setInterval(() => showSilence(silenceOf(open)), 1000);
  context.signal.addEventListener("abort", () => clearInterval(ticking));
  return together(h("div.contents"), [section(card("Question", ".question"), pick, draw), answers && unsentSection(answers)]);
}
