// The form that makes a saved agent, or changes one. All but its secrets is kept as a draft until it is saved.

import { fill, h, setTitle } from "../dom.js";
import { draft } from "../drafts.js";
import { choice, field, form, readValues, writeValues } from "../forms.js";
import { persist } from "../live.js";
import { commands, limit, line, tick } from "../new-job/fields.js";
import { TOOLS, definitionOf, valuesOf } from "./definition.js";

const NAME = { required: true, autocomplete: "off", maxlength: 63, pattern: "[a-z0-9][a-z0-9._\\-]*" };
const OVERTAKEN = "This agent has been changed or deleted since you began. Your text is still here: copy what you need, and start over.";

function defaultOr(name, names, earlier) {
  const options = [...new Set([...names, earlier])].filter(Boolean).map((each) => h("option", each));
  return h("select", { name }, h("option", { value: "" }, "The default"), options);
}

function drawSecrets(names = []) {
  const hint = names.length ? `It has ${names.join(", ")}. Any that you enter replace them all.` : "Every caller can have the agent use them.";
  const box = commands("secrets");
  box.autocomplete = "off";
  return [field("Secrets", box, `NAME=value, one a line. ${hint}`), names.length > 0 && tick("forget_secrets", "Delete its secrets")];
}

function drawFields(me, agent) {
  const tools = TOOLS.map((tool) => choice(tool, { type: "checkbox", name: `tools.${tool}` }));
  return [
    !agent.name && field("Name", line("name", NAME), "Lower-case letters, digits, dots, hyphens and underscores."),
    field("Description", h("input", { name: "description", maxlength: 200, autocomplete: "off" })),
    field("Instructions", h("textarea", { name: "instructions", rows: 8, required: true }), "Its callers can read them."),
    h("div.columns", field("Image", defaultOr("image", me.images, agent.image)), field("Model", defaultOr("model", me.models, agent.model))),
    h("fieldset.tools", h("legend.label", "Tools"), tools),
    h(
      "details",
      h("summary", "More options"),
      field("Checks", commands("checks"), "Commands that must pass, one a line."),
      field("Setup", commands("setup"), "Commands that run first, one a line."),
      field("Variables", commands("env"), "NAME=value, one a line."),
      field("Network", line("network", { placeholder: "As the image allows" }), "“internet”, “none”, or hosts with commas between them."),
      h("div.columns", field("Repository to clone", line("source.git", { "data-fields": "source" })), field("Branch, tag or commit", line("source.ref"))),
      field("Schema of the result", commands("result_schema"), "A JSON Schema."),
      tick("plan", "Show the caller a plan to approve first"),
      tick("unattended", "Never ask the caller a question"),
      h("div.columns", limit("seconds", "Most seconds", "any"), limit("steps", "Most steps", 1)),
      h("div.columns", limit("tokens", "Most tokens", 1), limit("cost", "Most cost", "any")),
    ),
    h(
      "details",
      { open: agent.secret_names?.length > 0 },
      h("summary", "What its author lends to every caller"),
      tick("run_as_author", "Run as its author, which a project or a secret needs"),
      field("Project", line("project", { placeholder: "None" }), "Each run starts from its files, and every caller can read them all."),
      drawSecrets(agent.secret_names),
    ),
  ];
}

export async function showAgentEditor({ main, api, me, name, signal }) {
  const agent = name ? await persist(() => api.get(`agents/${name}`), signal) : {};
  const kept = draft(me, `agent ${name ?? ""}`);
  const restored = kept.get();
  const version = restored ? restored.version : agent.version;

  /** A save replaces whatever has the name, so this looks first. */
  async function checkUnchanged(wanted) {
    const now = await api.get(`agents/${wanted}`).catch((error) => (error.status === 404 ? {} : Promise.reject(error)));
    if (now.version === version) return;
    throw name ? new Error(OVERTAKEN) : Object.assign(new Error("name: there is an agent of this name already"), { field: "name" });
  }

  async function send() {
    const values = readValues(fields, () => true);
    const [wanted, definition] = [name ?? values.name, definitionOf(values, agent)];
    await checkUnchanged(wanted);
    await api.put(`agents/${wanted}`, definition);
    kept.set(null);
    if (!signal.aborted) location.hash = `#/agents/${wanted}`;
  }

  function startOver() {
    kept.set(null);
    dispatchEvent(new HashChangeEvent("hashchange"));
  }

  const reset = h("button", { type: "button", onclick: startOver }, "Start over");
  const fields = form(send, drawFields(me, agent), h("div.buttons", h("button.primary", "Save agent"), reset));
  writeValues(fields, restored?.values ?? valuesOf(agent));
  fields.oninput = () => kept.set({ version, values: readValues(fields, (control) => control.name !== "secrets") });

  const heading = name ? `Edit ${name}` : "New agent";
  setTitle(heading);
  fill(main, h("div.narrow", h("div.heading", h("h1", heading)), h("section.card", restored && h("p.note", "Your unsaved draft is back."), fields)));
}
