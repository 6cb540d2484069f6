// What an owner can do to a job: have it finish, cancel it, share it and run it again.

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
  };
}

function askFirst({ heading, text, button }, send) {
  openDialog(heading, (close) => {
    const back = h("button", { type: "button", onclick: close }, "Keep going");
    return form(() => send().then(close), h("p", text), h("div.buttons", back, h(...button)));
  });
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

function drawButtons(may, api, act) {
  const finish = () => askFirst(may.hasAgent ? FINISH : END, () => act("finish"));
  const cancel = () => askFirst(CANCEL, () => act("cancel"));
  return [
    h("button", { onclick: () => share(api, may.id) }, "Share"),
    may.finish && h("button", { onclick: finish }, "Finish"),
    may.cancel && h("button.danger", { onclick: cancel }, "Cancel"),
    may.again && h("a.button", { href: `#/new?from=${may.id}` }, "Run again"),
  ];
}

export const buttonsSection = ({ api, act }) => act && section(h("div.buttons"), allowed, (may) => drawButtons(may, api, act));
