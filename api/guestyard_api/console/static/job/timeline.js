// What has happened in a job, drawn from its events.

import { fill, h, region } from "../dom.js";
import { isBeingSelected } from "../selection.js";
import { isFinal, isStalled, mayRunOn, standing } from "../states.js";
import { clock, counted, duration, oneLine, sentence, size } from "../text.js";
import { badge } from "../widgets.js";
import { checkResult } from "./checks.js";
import { Output } from "./output.js";

const ASKERS = { ask: "Agent asks", operator: "Operator" };
const DECISIONS = { run: "Confirmed", change: "Asked for a change", cancel: "Cancelled" };
const WAYS = { command: "ran a command", terminal: "opened a terminal", port: "forwarded a port", screen: "took the screen" };
// The other states show in what happens during them.
const MILESTONES = { confirming: "Asked for confirmation", queued: "Queued", starting: "Starting a guest" };

const RUNNING = ["busy", "Running"];
const CUT_OFF = ["quiet", "Cut off"];
// What the service puts in place of the middle of a long text.
const CLIPPED = /\[\.\.\. \d+ \w+ left out \.\.\.\]/;

const note = (text) => h("p.note", text);
const speech = (who, text) => h("div.speech", { "data-who": who }, h("span.who", who), h("p.prose", text));
const attached = (files) => files.map((file) => note(`Attached ${file.name}`));

// A model's arguments can be any JSON, whatever the tool asked for.
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// A list is a program with its arguments.
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const commandText = (command) => (Array.isArray(command) ? command.map(asText).map(quoted).join(" ") : asText(command));

function callText({ name, arguments: given }) {
  if (name === "shell" || name === "exec") return `$ ${commandText(given.command ?? "").trim()}`;
  if (name === "send_input") return `Sent ${asText(given.input)} of input`;
  const subject = given.path ?? given.task;
  const shown = subject ? [subject] : Object.values(given);
  return `${name} ${oneLine(shown.map(asText).join(" "), 300)}`;
}

function ending({ status, exit_code, seconds }) {
  if (status === "ok") return h("span.hint", duration(seconds));
  if (status === "cancelled") return badge(...CUT_OFF);
  return badge("bad", exit_code ? `Exit ${exit_code}` : sentence(status));
}

/** How the calls that have no result stand. Only the job knows, since a dead worker sends no event. */
function openCalls(job) {
  if (mayRunOn(job) || isStalled(job)) return ["attention", "May still be running"];
  return isFinal(job.state) ? CUT_OFF : RUNNING;
}

export class Timeline {
  #recorded;
  #open = RUNNING;
  #end = h("p.note");
  #showEnd = region(this.#end, ({ label, text }) => [label, text].filter(Boolean).join(": "));
  #list = h("ol");
  #calls = new Map();
  #grown = new Set();
  element = h("div.timeline", { tabindex: 0, role: "group", "aria-label": "Timeline" }, this.#list);

  /** `recorded(callId)` gives a call's output as the transcript has it. A read-only link has none. */
  constructor(recorded) {
    this.#recorded = recorded;
  }

  show(job) {
    this.#showEnd(isFinal(job.state) && standing(job));
    const open = openCalls(job);
    if (open[1] === this.#open[1]) return;
    this.#open = open;
    for (const call of this.#calls.values()) fill(call.ending, badge(...open));
  }

  add(events) {
    const view = this.element;
    const atTheEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    for (const event of events) {
      if (event.missed) this.#missed(event);
      this.#append(event, this.#draw(event));
    }
    for (const output of this.#grown) output.draw();
    this.#grown.clear();
    if (atTheEnd && !isBeingSelected(view)) view.scrollTop = view.scrollHeight;
  }

  #missed(event) {
    this.#append(event, note("Some live output is no longer kept."));
    for (const call of this.#calls.values()) call.hasGap = true;
  }

  #append(event, content) {
    if (!content) return;
    const helper = event.helper && h("span.who", event.helper === "owner" ? "Owner" : "Helper");
    const who = event.setup ? h("span.who", "Setup") : helper;
    this.#list.append(h("li", h("time", clock(event.at)), h("div", { "data-helper": Boolean(helper) }, who, content)));
  }

  /** Gives the event's new entry, if it makes one. */
  #draw(event) {
    switch (event.type) {
      case "state":
        return isFinal(event.state) ? this.#end : MILESTONES[event.state] && note(MILESTONES[event.state]);
      case "message":
        return [speech(event.role === "user" ? "User" : "Agent", event.text), attached(event.files ?? [])];
      case "ready":
        return note("Ready for its owner's calls");
      case "visit":
        return note(`${event.by} ${WAYS[event.way] ?? "stepped in"}`);
      case "question":
        if (event.question.kind === "kept") return note("The guest is kept");
        return ASKERS[event.question.kind] && speech(ASKERS[event.question.kind], event.question.text);
      case "saved":
        return note([`Saved ${counted(event.files, "file")}`, event.message].filter(Boolean).join(": "));
      case "answer":
        return speech("User", [DECISIONS[event.decision], event.text].filter(Boolean).join(": "));
      case "check":
        return checkResult(event);
      case "review":
        return speech(event.passed ? "Review passed" : "Review found faults", event.text);
      case "tool_call":
        return event.name !== "ask_user" && this.#call(event);
      case "output":
        return this.#write(event);
      case "tool_result":
        return this.#result(event);
    }
  }

  #call(event) {
    const call = { output: new Output(), ending: h("span", badge(...this.#open)) };
    this.#calls.set(event.call_id, call);
    const text = callText(event);
    // A long one scrolls, which takes the focus.
    const code = h("code", { tabindex: (text.length > 100 || text.includes("\n")) && 0 }, text);
    return h("div.call", h("div.command", code, call.ending), call.output.element);
  }

  #write({ call_id, skipped, text }) {
    const call = this.#calls.get(call_id);
    if (!call) return;
    call.hasGap ||= skipped > 0;
    this.#grown.add(call.output.add((skipped ? `\n[${size(skipped)} not shown]\n` : "") + text));
  }

  #result(event) {
    const call = this.#calls.get(event.call_id);
    if (!call) return;
    const { output } = call;
    if (output.isEmpty) {
      output.add(event.output);
      call.hasGap = CLIPPED.test(event.output);
    }
    if (this.#recorded && (call.hasGap || output.isCut)) output.completeWith(() => this.#recorded(event.call_id));
    this.#grown.add(output);
    fill(call.ending, ending(event));
    this.#calls.delete(event.call_id);
  }
}
