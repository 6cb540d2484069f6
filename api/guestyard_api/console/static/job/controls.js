// What an owner can do to a job: have it finish, cancel it, share it, follow it up, run it again and delete it.

import { askFirst, deleteButton } from "../ask-first.js";
import { fill, h } from "../dom.js";
import { field, form } from "../forms.js";
import { isFinal } from "../states.js";
import { date } from "../text.js";
import { openDialog } from "../widgets.js";
import { section } from "./section.js";

const FINISH = {
  heading: "Finish now?",
  text: "The agent stops working and reports what it has.",
  button: ["button.primary", "Finish now"],
};
const END = {
  heading: "Finish this job?",
  text: "Your changes to its files are saved, and its guest is destroyed.",
  button: ["button.primary", "Finish job"],
};
const CANCEL = {
  heading: "Cancel this job?",
  text: "Its commands are stopped, its files are saved if there is time, and its guest is destroyed.",
  button: ["button.danger", "Cancel job"],
};
const DELETING = "Its report, transcript and files are deleted for good. Its project and its follow-ups keep their own.";

/** Which controls apply now. */
export function allowed({ id, kind, state, question, agent }) {
  const live = !isFinal(state) && state !== "stopping";
  const kept = question?.kind === "kept";
  const atWork = ["running", "waiting"].includes(state) && question?.kind !== "operator";
  return {
    id,
    hasAgent: kind === "task" && !kept,
    cancel: live && !kept,
    finish: kept || (["task", "manual"].includes(kind) && atWork),
    steer: kind === "task" && live && state !== "confirming",
    again: ["task", "script"].includes(kind) && !agent && isFinal(state),
    ended: isFinal(state),
  };
}

/** Whether its guest is there to be entered. A saved agent's guest may hold what its author lends only to the agent. */
export function mayEnter({ state, question, agent, run_as, secret_names }, me) {
  const isLent = agent && (run_as || secret_names.length > 0);
  return ["running", "waiting"].includes(state) && question?.kind !== "operator" && (me.admin || !isLent);
}

function share(api, id) {
  const made = h("div", { hidden: true });

  async function send() {
    const { url, expires_at } = await api.post(`jobs/${id}/link`);
    const address = h("input", { readonly: true, value: url });
    // Only a page on HTTPS or localhost may use the clipboard.
    const copied = await navigator.clipboard?.writeText(url).then(() => "Copied. ", () => "");
    fill(made, field("Link", address, [copied, `It works until ${date(expires_at)}.`])).hidden = false;
    address.select();
  }

  openDialog("Share this job", (close) =>
    form(
      send,
      h("p", "Anyone with the link can watch this job and download its files, with no key. They can change nothing."),
      made,
      h("div.buttons", h("button", { type: "button", onclick: close }, "Close"), h("button.primary", "Make a link")),
    ),
  );
}

function drawButtons(may, context) {
  const { api, act } = context;
  const finish = () => askFirst(may.hasAgent ? FINISH : END, () => act("finish"));
  const cancel = () => askFirst(CANCEL, () => act("cancel"));
  return [
    h("button", { onclick: () => share(api, may.id) }, "Share"),
    may.finish && h("button", { onclick: finish }, "Finish"),
    may.cancel && h("button.danger", { onclick: cancel }, "Cancel"),
    may.again && h("a.button", { href: `#/new?from=${may.id}` }, "Run again"),
    may.ended && may.isOwn && h("a.button", { href: `#/new?follows=${may.id}` }, "Follow up"),
    may.ended && deleteButton(context, { noun: "job", text: DELETING, path: `jobs/${may.id}`, next: "#/" }),
  ];
}

export function buttonsSection(context) {
  const pick = (job) => ({ ...allowed(job), isOwn: job.owner === context.me.owner });
  return context.act && section(h("div.buttons"), pick, (may) => drawButtons(may, context));
}
