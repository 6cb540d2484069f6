// A box that runs one command at a time in the job's guest. The command's output appears in the timeline.

import { fill, h } from "../dom.js";
import { draft, draftText } from "../drafts.js";
import { form, problemLine, textBox } from "../forms.js";
import { VISIBILITY, pause, persist } from "../live.js";
import { duration } from "../text.js";
import { mayEnter } from "./controls.js";

const WAIT_SECONDS = 20;
const UNCERTAIN = "It was cut off, and may have run in part or in full.";
const ENDINGS = { timeout: "It ran out of time.", cancelled: "It was stopped.", interrupted: UNCERTAIN, uncertain: UNCERTAIN };

function ending({ status, problem, exit_code, seconds, output }) {
  if (problem === "job_ended") return "The job ended before the command did.";
  return ENDINGS[status] ?? (exit_code === null ? output : `It ended with exit code ${exit_code}, after ${duration(seconds)}.`);
}

export function commandSection({ api, me, id, signal }) {
  const box = textBox("Command");
  Object.assign(box, { className: "code", autocapitalize: "none", spellcheck: false });
  Object.assign(box.dataset, { fields: "arguments" });
  const typed = draftText(box, draft(me, `command ${id}`));
  // Its id outlasts a reload, so that it can still be stopped.
  const running = draft(me, `call ${id}`);
  const [note, problem] = [h("p.hint", { role: "status" }), problemLine()];
  const stop = h("button.danger", { type: "button", hidden: true, onclick: cancel }, "Stop");
  let isNew = true;

  function cancel() {
    problem.clear();
    api.post(`jobs/${id}/calls/${running.get()}/cancel`).catch(problem.show);
  }

  async function follow(result) {
    running.set(result.call_id);
    stop.hidden = false;
    fill(note, "Running…");
    try {
      while (result.status === "running") {
        // A hidden tab holds no connection.
        while (document.hidden && !signal.aborted) await pause(3600, signal, VISIBILITY);
        const path = `jobs/${id}/calls/${result.call_id}`;
        result = await persist(() => api.get(path, { wait: WAIT_SECONDS }, signal), signal);
      }
      fill(note, ending(result));
    } catch (error) {
      if (signal.aborted) return;
      fill(note);
      problem.show(error);
    }
    running.set(null);
    if (document.activeElement === stop) box.focus();
    stop.hidden = true;
  }

  async function send() {
    if (running.get()) throw new Error("The last command is still running. Wait for it, or stop it.");
    const command = box.value;
    problem.clear();
    const result = await api.post(`jobs/${id}/calls?wait=0`, { name: "exec", arguments: { command } });
    typed.sent(command);
    follow(result);
  }

  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    box.form.requestSubmit();
  };

  const hint = h("p.hint", "Enter runs it, and Shift+Enter adds a line. Its output goes in the timeline, which a shared link shows too.");
  const composer = h("div.composer", box, h("button", "Run command"), stop);
  const element = h("details.prompt", h("summary", "Run a command in the guest"), form(send, composer, note, problem.element, hint));

  function show(job) {
    element.hidden = !mayEnter(job, me) && !running.get() && !box.value;
    if (!isNew) return;
    isNew = false;
    element.open = job.kind === "manual" || job.question?.kind === "kept" || Boolean(running.get() || box.value);
    if (running.get()) follow({ call_id: running.get(), status: "running" });
  }

  return { element, show };
}
