// What has happened in a job, drawn from its events.

import { fill, h } from "../dom.js";
import { STATES, isFinal } from "../states.js";
import { clock, counted, duration, oneLine, sentence, size } from "../text.js";
import { badge } from "../widgets.js";
import { checkResult } from "./checks.js";
import { Output } from "./output.js";

const ASKERS = { ask: "Agent asks", operator: "Operator" };
const DECISIONS = { run: "Confirmed", change: "Asked for a change", cancel: "Cancelled" };
const WAYS = { command: "ran a command", terminal: "opened a terminal", port: "forwarded a port", screen: "took the screen" };
// The other states show in what happens during them.
const MILESTONES = { confirming: "Asked for confirmation", queued: "Queued", starting: "Starting a guest" };

const note = (text) => h("p.note", text);
const speech = (who, text) => h("div.speech", { "data-who": who }, h("span.who", who), h("p.prose", text));
const cutOff = () => badge("quiet", "Cut off");
const attached = (files) => files.map((file) => note(`Attached ${file.name}`));

// A model's arguments can be any JSON, whatever the tool asked for.
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function callText({ name, arguments: given }) {
  if (name === "shell" || name === "exec") return `$ ${[given.command ?? ""].flat().map(asText).join(" ").trim()}`;
  const subject = given.path ?? given.task;
  const shown = subject ? [subject] : Object.values(given);
  return `${name} ${oneLine(shown.map(asText).join(" "), 300)}`;
}

function ending({ status, exit_code, seconds }) {
  if (status === "ok") return h("span.hint", duration(seconds));
  if (status === "cancelled") return cutOff();
  return badge("bad", exit_code ? `Exit ${exit_code}` : sentence(status));
}

export class Timeline {
  #list = h("ol");
  #calls = new Map();
  #grown = new Set();
  element = h("div.timeline", { tabindex: 0, role: "group", "aria-label": "Timeline" }, this.#list);

  add(events) {
    const view = this.element;
    const atTheEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    for (const event of events) {
      if (event.missed) this.#append(event, note("Some output is no longer kept."));
      this.#append(event, this.#draw(event));
    }
    for (const output of this.#grown) output.draw();
    this.#grown.clear();
    if (atTheEnd) view.scrollTop = view.scrollHeight;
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
        return this.#state(event);
      case "message":
        return [speech(event.role === "user" ? "User" : "Agent", event.text), attached(event.files ?? [])];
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
        return this.#write(event.call_id, (event.skipped ? `\n[${size(event.skipped)} not shown]\n` : "") + event.text);
      case "tool_result":
        return this.#result(event);
    }
  }

  #state({ state, reason }) {
    if (isFinal(state)) {
      for (const call of this.#calls.values()) fill(call.ending, cutOff());
      return note(STATES[state].label + (reason === "completed" ? "" : ` (${reason.replaceAll("_", " ")})`));
    }
    return MILESTONES[state] && note(MILESTONES[state]);
  }

  #call(event) {
    const call = { output: new Output(), ending: h("span", badge("busy", "Running")) };
    this.#calls.set(event.call_id, call);
    return h("div.call", h("div.command", h("code", callText(event)), call.ending), call.output.element);
  }

  #write(callId, text) {
    const call = this.#calls.get(callId);
    if (call) this.#grown.add(call.output.add(text));
  }

  #result(event) {
    const call = this.#calls.get(event.call_id);
    if (!call) return;
    if (call.output.isEmpty) this.#write(event.call_id, event.output);
    fill(call.ending, ending(event));
    this.#calls.delete(event.call_id);
  }
}
