// The form for a new job. With `from` in the address it starts as a copy of that job.

import { uploadAll } from "./attachments.js";
import { fill, h, setTitle } from "./dom.js";
import { persist } from "./live.js";
import { choice, field, form } from "./widgets.js";

const KINDS = {
  task: { label: "Task", hint: "Say what you want done, and what the report should tell you." },
  script: { label: "Script", hint: "The guest's shell runs it as it is. No model takes part." },
};

function select(name, options, chosen) {
  return h("select", { name }, options.map((option) => h("option", { selected: option === chosen }, option)));
}

function textArea(name, rows, value) {
  return Object.assign(h("textarea", { name, rows }), { value: value ?? "" });
}

const taskOnly = (...children) => h("fieldset.task-only", children);
const limit = (name, label) => field(label, h("input", { name: `limits.${name}`, type: "number", min: 1 }));

function moreOptions(me, from) {
  const tick = (name, label, checked, disabled) => choice(label, { type: "checkbox", name, checked, disabled });
  const forced = me.confirm === "required";
  return h(
    "details",
    { open: Boolean(from.checks?.length || from.plan || from.unattended || (from.keep ?? "never") !== "never") },
    h("summary", "More options"),
    field("Checks", textArea("checks", 2, from.checks?.join("\n")), "Commands that must pass, one a line."),
    taskOnly(
      tick("plan", "Show me a plan to approve first", from.plan),
      tick("unattended", "Never ask me a question", from.unattended),
    ),
    tick("confirm", "Wait for my confirmation before starting", forced, forced),
    field("Keep the guest", select("keep", ["never", "on_failure", "always"], from.keep), "To look inside after the report."),
    h("div.columns", limit("seconds", "Most seconds"), taskOnly(limit("steps", "Most steps"))),
  );
}

// The API takes null for a field that is left out, and the form leaves out what is disabled.
function requestFrom(values, files) {
  const number = (name) => Number(values.get(`limits.${name}`)) || null;
  return {
    [values.get("kind")]: values.get("text").replaceAll("\r\n", "\n"),
    image: values.get("image"),
    model: values.get("model"),
    project: values.get("project").trim() || null,
    checks: values.get("checks").split(/\r?\n/).filter((line) => line.trim()),
    plan: values.has("plan"),
    unattended: values.has("unattended"),
    keep: values.get("keep"),
    confirm: values.has("confirm") ? "required" : null,
    limits: { seconds: number("seconds"), steps: number("steps") },
    files,
  };
}

function kindSwitch(me, chosen) {
  const radio = ([value, { label }]) => {
    const disabled = value === "task" && !me.models.length;
    return choice(label, { type: "radio", name: "kind", value, checked: value === chosen, disabled });
  };
  return h("div.switch", { role: "radiogroup", "aria-label": "Kind" }, Object.entries(KINDS).map(radio));
}

export async function showNewJob({ main, api, me, query, signal }) {
  const copied = query.get("from");
  const from = copied ? await persist(() => api.get(`jobs/${encodeURIComponent(copied)}`), signal) : {};
  const text = Object.assign(textArea("text", 7, from.task ?? from.script), { required: true });
  const hint = h("span.hint");
  const files = h("input", { type: "file", multiple: true });
  const project = h("input", { name: "project", value: from.project, placeholder: "None", autocapitalize: "none" });

  async function send(values) {
    const job = await api.post("jobs", requestFrom(values, await uploadAll(api, me, files)));
    location.hash = `#/jobs/${job.id}`;
  }

  const fields = form(
    send,
    kindSwitch(me, from.script || !me.models.length ? "script" : "task"),
    h("div.field", text, hint),
    h(
      "div.columns",
      field("Image", select("image", me.images, from.image)),
      me.models.length > 1 && taskOnly(field("Model", select("model", me.models, from.model))),
      field("Project", project, "Its files are kept from job to job."),
    ),
    field("Files for the guest", files),
    moreOptions(me, from),
    h("div.buttons", h("button.primary", "Start job")),
  );

  function showKind() {
    const kind = fields.elements.kind.value;
    Object.assign(text, { ariaLabel: KINDS[kind].label, spellcheck: kind === "task" }).dataset.kind = kind;
    fill(hint, KINDS[kind].hint, !me.models.length && " Tasks need a model, and the settings name none.");
    for (const each of fields.querySelectorAll(".task-only")) each.hidden = each.disabled = kind !== "task";
  }

  fields.onchange = showKind;
  showKind();
  setTitle("New job");
  fill(main, h("div.narrow", h("div.heading", h("h1", "New job")), h("section.card", fields)));
  text.focus();
}
