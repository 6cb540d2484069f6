// One saved agent: a form that runs it, and its definition if the key may read that.

import { deleteButton } from "../ask-first.js";
import { Attachments } from "../attachments.js";
import { fill, h, setTitle } from "../dom.js";
import { draft, draftText } from "../drafts.js";
import { field, form } from "../forms.js";
import { persist } from "../live.js";
import { date, duration } from "../text.js";
import { card, facts, folded } from "../widgets.js";

const DELETING = "Its definition and its secrets are deleted for good. Runs that have started go on.";

function runCard(page) {
  const { api, me, name, signal } = page;
  const message = h("textarea", { name: "message", rows: 4, required: true });
  const conversation = h("input", { name: "conversation", maxlength: 200, autocomplete: "off", placeholder: "None" });
  const typed = draftText(message, draft(me, `run ${name}`));
  draftText(conversation, draft(me, `conversation ${name}`));
  const files = new Attachments(page);

  async function send() {
    const request = { message: message.value, conversation: conversation.value.trim() || null };
    const job = await files.send((ids) => api.post(`agents/${name}/runs`, { ...request, files: ids }));
    typed.sent(request.message);
    if (!signal.aborted) location.hash = `#/jobs/${job.id}`;
  }

  const picker = h("label.button", files.picker({ multiple: true, "data-fields": "files", "data-label": "Files" }), "Attach");
  const fields = [
    field("Message", message),
    field("Conversation", conversation, "Runs with the same name here go on from each other's messages and files."),
    files.element,
    h("div.buttons", h("button.primary", "Run agent"), picker),
  ];
  return fill(card("Run it"), h("h2", "Run it"), form(send, fields));
}

function settingsOf(agent) {
  const { limits, source } = agent;
  const lines = (texts) => texts.length > 0 && h("pre", texts.join("\n"));
  const most = [limits.seconds && duration(limits.seconds), limits.steps && `${limits.steps} steps`, limits.tokens && `${limits.tokens} tokens`, limits.cost && `a cost of ${limits.cost}`];
  return [
    ["Author", agent.author],
    ["Version", `${agent.version}, of ${date(agent.updated_at)}`],
    ["Runs as", agent.run_as_author ? "Its author" : "Its caller"],
    ["Image", agent.image],
    ["Model", agent.model],
    ["Tools", agent.tools ? agent.tools.join(", ") || "None" : "All"],
    ["Project", agent.project],
    ["Clones", source && [source.git, source.ref].filter(Boolean).join(" at ")],
    ["Network", [agent.network ?? []].flat().join(", ")],
    ["At most", most.filter(Boolean).join(", ")],
    ["Plan", agent.plan && "Waits for approval"],
    ["Questions", agent.unattended && "Never asks"],
    ["Setup", lines(agent.setup)],
    ["Checks", lines(agent.checks)],
    ["Variables", lines(Object.entries(agent.env).map((pair) => pair.join("=")))],
    ["Secrets", agent.secret_names.join(", ")],
    ["Result", agent.result_schema && "Must fit a schema"],
  ];
}

/** Null for another author's, which the key may only run. */
function read({ api, me, name }) {
  const isShared = me.runs_agents.includes(name);
  if (isShared && !me.writes_agents) return null;
  return api.get(`agents/${name}`).catch((error) => (isShared && error.status === 404 ? null : Promise.reject(error)));
}

export async function showAgent(page) {
  const { main, name, signal } = page;
  setTitle(name);
  const agent = await persist(() => read(page), signal);
  if (!agent) return fill(main, h("div.narrow", h("div.heading", h("h1", name)), runCard(page)));
  const remove = deleteButton(page, { noun: "agent", text: DELETING, path: `agents/${name}`, next: "#/agents" });
  const instructions = fill(card("Instructions"), h("h2", "Instructions"), folded(h("p.prose", agent.instructions), agent.instructions));
  fill(
    main,
    h("div.job-head", h("h1", name), h("p.status", agent.description), h("div.buttons", h("a.button", { href: `#/agents/${name}/edit` }, "Edit"), remove)),
    h("div.job", h("div.stack", runCard(page), instructions), fill(card("Settings"), h("h2", "Settings"), facts(settingsOf(agent)))),
  );
}
