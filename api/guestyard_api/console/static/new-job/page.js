// The form for a new job. What is typed in it is kept as a draft until the job has started.

import { Attachments } from "../attachments.js";
import { fill, h, setTitle } from "../dom.js";
import { draft } from "../drafts.js";
import { form, readValues, writeValues } from "../forms.js";
import { persist } from "../live.js";
import { KINDS, drawFields } from "./fields.js";
import { requestOf, valuesOf } from "./request.js";
import { startOf } from "./start.js";

// The API reads a source through before it replies.
const SUBMIT_SECONDS = 300;

function projectHint(values, projects) {
  const name = values.project.trim();
  if (![...projects.options].some((option) => option.value === name)) return "Its files are kept from job to job. Pick one, or name a new one.";
  return (values.origin ?? "nothing") === "nothing" ? "The job goes on with its files." : "What you start from replaces this project's files.";
}

/** Shows what applies to the choices made so far. */
function adapt(fields, me, projects) {
  const values = readValues(fields, () => true);
  const { label, hint } = KINDS[values.kind];
  Object.assign(fields.elements.text, { ariaLabel: label, spellcheck: values.kind === "task" }).dataset.kind = values.kind;
  fill(fields.querySelector(".kind"), hint, !me.models.length && " Tasks need a model, and the settings name none.");
  fill(fields.querySelector(".project"), projectHint(values, projects));
  for (const group of fields.querySelectorAll("[data-when]")) {
    const [name, value] = group.dataset.when.split("=");
    group.hidden = group.disabled = values[name] !== value;
  }
}

export async function showNewJob(page) {
  const { main, api, me, query, signal } = page;
  const start = await persist(() => startOf(api, me, query), signal);
  const kept = draft(me, `new ${query}`);
  const restored = kept.get();
  const [source, files, projects] = [new Attachments(page), new Attachments(page), h("datalist", { id: "projects" })];
  const controls = h("fieldset", drawFields({ me, start, source, files, projects }));
  const stop = h("button", { type: "button", hidden: true }, "Stop the upload");
  let hasStarted = false;

  async function submit(values, stopped) {
    const request = requestOf(values, start);
    const post = (more) =>
      files.send(async (ids) => {
        stop.hidden = true;
        const job = await api.post("jobs", { ...request, ...more, files: ids }, SUBMIT_SECONDS);
        hasStarted = true;
        kept.set(null);
        return job;
      }, stopped);
    if (values.origin !== "upload") return post();
    if (source.isEmpty) throw new Error("Choose a folder or an archive to start from.");
    return source.send(([upload]) => post({ source: { upload } }), stopped);
  }

  /** The form is locked meanwhile, so that the job that starts is the one that it shows. */
  async function send() {
    const values = readValues(fields, (control) => !control.closest("[hidden]"));
    const [stopping, focused] = [new AbortController(), document.activeElement];
    Object.assign(stop, { hidden: source.isEmpty && files.isEmpty, onclick: () => stopping.abort() });
    controls.disabled = true;
    try {
      const job = await submit(values, stopping.signal);
      if (!signal.aborted) location.hash = `#/jobs/${job.id}`;
    } finally {
      controls.disabled = false;
      stop.hidden = true;
      focused.focus();
    }
  }

  function onChange() {
    if (hasStarted) return;
    adapt(fields, me, projects);
    const values = readValues(fields, (control) => control.type !== "password");
    kept.set({ values, files: files.describe(), source: source.describe() });
  }

  function startOver() {
    kept.set(null);
    dispatchEvent(new HashChangeEvent("hashchange"));
  }

  const fields = form(send, controls, h("div.buttons", h("button.primary", "Start job"), stop));
  const attached = restored ?? start.attached;
  writeValues(fields, restored?.values ?? valuesOf(start));
  files.add(attached?.files ?? []);
  source.add(attached?.source ?? []);
  adapt(fields, me, projects);
  fields.oninput = fields.onchange = onChange;

  const back = restored && ["Your unsent draft is back. ", h("button.plain", { onclick: startOver }, "Start over")];
  const notes = [...start.notes, back].filter(Boolean).map((note) => h("p.note", note));
  setTitle(start.heading);
  fill(main, h("div.narrow", h("div.heading", h("h1", start.heading)), h("section.card", notes, fields)));
  fields.elements.text.focus();

  // The form works without the list, which can be slow to make.
  const listed = await api.get("projects").catch(() => ({ projects: [] }));
  fill(projects, listed.projects.map(({ name }) => h("option", { value: name })));
  adapt(fields, me, projects);
}
