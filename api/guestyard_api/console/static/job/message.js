// The box below the timeline. It steers the agent, or answers it if it has asked something.

import { Attachments } from "../attachments.js";
import { fill, h } from "../dom.js";
import { draft, draftText } from "../drafts.js";
import { form, textBox } from "../forms.js";
import { allowed } from "./controls.js";

const TELL = "Tell the agent something";

/** The agent reads no message while it waits for this. */
const agentsQuestion = (job) => (job.question?.kind === "ask" ? job.question : null);

function whatFollows(job) {
  if (agentsQuestion(job)) return "Sent. The agent has asked something meanwhile, and still needs your answer.";
  if (job.question?.kind === "operator") return "Sent. The agent reads it once an admin releases the job.";
  return "Sent. The agent reads it before its next step.";
}

export function messageSection(context) {
  const { me, id, act } = context;
  const box = textBox(TELL);
  const typed = draftText(box, draft(me, `message ${id}`));
  const files = new Attachments(context);
  const [purpose, note] = [h("p.hint"), h("p.hint", { role: "status" })];
  let question = null;

  async function send() {
    const [text, asked] = [box.value, question];
    fill(note);
    // An answer takes no files, so they go ahead of it in a message.
    const tell = (words) => files.send((ids) => act("messages", { text: words, files: ids }));
    if (asked && !files.isEmpty) await tell("These files go with my answer.");
    const job = await (asked ? act("answer", { question_id: asked.id, text }) : tell(text));
    typed.sent(text);
    fill(note, asked ? "Sent as your answer." : whatFollows(job));
  }

  const attach = h("label.button", files.picker({ multiple: true, "data-fields": "files", "data-label": "Files" }), "Attach");
  const element = form(send, purpose, h("div.composer", box, attach, h("button", "Send")), files.element, note);

  function show(job) {
    if (agentsQuestion(job) && agentsQuestion(job).id !== question?.id) fill(note);
    question = agentsQuestion(job);
    box.placeholder = box.ariaLabel = question ? "Reply to the agent" : TELL;
    const plan = "The agent waits for its plan to be approved. What you send here asks for a change to it.";
    purpose.textContent = question ? (question.plan ? plan : "What you send here answers the agent's question.") : "";
    element.hidden = !allowed(job).steer && !box.value;
  }

  return { element, show };
}
