// The controls of the form for a new job. A group with `data-when` applies only while that control has that value.

import { attachable } from "../attachments.js";
import { h } from "../dom.js";
import { choice, field } from "../forms.js";
import { attachableFolder } from "./folder.js";

export const KINDS = {
  task: { label: "Task", hint: "Say what you want done, and what the report should tell you." },
  script: { label: "Script", hint: "The guest's shell runs it as it is. No model takes part." },
};
const ORIGINS = { nothing: "Nothing", upload: "A folder", git: "A repository" };
const KEEP = { never: "Never", on_failure: "If the job fails", always: "Always" };
const PRIORITIES = { normal: "Normal", high: "High", low: "Low" };
const TOKEN = "GIT_TOKEN";

const when = (condition, ...children) => h("fieldset", { "data-when": condition }, children);
export const line = (name, more) => h("input", { name, autocapitalize: "none", spellcheck: "false", ...more });
export const commands = (name) => h("textarea.code", { name, rows: 2, autocapitalize: "none", spellcheck: "false" });
export const tick = (name, label, disabled) => choice(label, { type: "checkbox", name, disabled });
export const limit = (name, label, step) => field(label, h("input", { name: `limits.${name}`, type: "number", min: 0, step }));
const select = (name, options) => h("select", { name }, Object.entries(options).map(([value, text]) => h("option", { value }, text)));
// One that is no longer offered stays in the list, so that a copy is refused and does not run on another.
const oneOf = (name, names, earlier) => h("select", { name }, [...new Set([...names, earlier])].map((each) => each && h("option", each)));
// With any other `autocomplete`, a browser would fill in the key with which the person signed in.
const secret = (name, required) => h("input", { name: `secrets.${name}`, type: "password", autocomplete: "new-password", required });

function radios(name, label, options, unavailable) {
  const radio = ([value, text]) => choice(text, { type: "radio", name, value, disabled: value === unavailable });
  return h("div.switch", { role: "radiogroup", "aria-label": label }, options.map(radio));
}

function origin(start, source) {
  const only = (describe) => async (files) => {
    const described = await describe(files);
    source.clear();
    return [described];
  };
  const folder = source.picker({ webkitdirectory: true, "data-fields": "source", "data-label": "Start from" }, only(attachableFolder));
  const archive = source.picker({}, only(([file]) => attachable(file)));
  return [
    h("div.field", h("span.label", "Start from"), radios("origin", "Start from", Object.entries(ORIGINS))),
    when(
      "origin=upload",
      h(
        "div.field",
        h("div.buttons", h("label.button", folder, "Choose a folder"), h("label.button", archive, "Choose an archive")),
        h("span.hint", "What a folder's .gitignore files name stays behind. An archive is a zip, a tar or a git bundle."),
        source.element,
      ),
    ),
    when(
      "origin=git",
      field("Address", line("source.git", { required: true, placeholder: "https://git.example.org/team/shop.git" }), "The guest clones it."),
      h(
        "div.columns",
        field("Branch, tag or commit", line("source.ref", { placeholder: "The default branch" })),
        !start.secret_names.includes(TOKEN) && field("Token", secret(TOKEN), "Only for a private repository."),
      ),
    ),
  ];
}

function moreOptions(me, start) {
  const usualNetwork = start.follows ? "As the earlier job had" : "As the image allows";
  return h(
    "details",
    h("summary", "More options"),
    field("Checks", commands("checks"), "Commands that must pass, one a line."),
    field("Setup", commands("setup"), "Commands that run first, one a line."),
    field("Variables", commands("env"), "NAME=value, one a line."),
    field("Network", line("network", { placeholder: usualNetwork }), "“internet”, “none”, or hosts with commas between them."),
    when("kind=task", tick("plan", "Show me a plan to approve first"), tick("unattended", "Never ask me a question")),
    tick("confirm", "Wait for my confirmation before starting", me.confirm === "required"),
    h(
      "div.columns",
      field("Keep the guest", select("keep", KEEP), "To look inside after the report."),
      field("Priority", select("priority", PRIORITIES), "Among your own queued jobs."),
    ),
    h("div.columns", limit("seconds", "Most seconds", "any"), when("kind=task", limit("steps", "Most steps", 1))),
  );
}

/** `source` and `files` are lists of attachments. */
export function drawFields({ me, start, source, files, projects }) {
  const kinds = Object.entries(KINDS).map(([value, { label }]) => [value, label]);
  const picker = files.picker({ multiple: true, "data-fields": "files", "data-label": "Files" });
  const again = "A secret is deleted when its job ends, so enter it again.";
  return [
    radios("kind", "Kind", kinds, !me.models.length && "task"),
    h("div.field", h("textarea", { name: "text", rows: 7, required: true, "data-fields": "task script" }), h("span.hint.kind")),
    !start.follows && origin(start, source),
    h(
      "div.columns",
      field("Image", oneOf("image", me.images, start.image)),
      me.models.length > 1 && when("kind=task", field("Model", oneOf("model", me.models, start.model))),
      field("Project", line("project", { list: projects.id, placeholder: "None", autocomplete: "off" }), h("span.project")),
      projects,
    ),
    h("div.field", h("div.buttons", h("label.button", picker, "Add files for the guest")), files.element),
    start.secret_names.map((name) => field(`Secret ${name}`, secret(name, start.needsSecrets), again)),
    moreOptions(me, start),
  ];
}
