// What the form opens with: nothing, a copy of the job in `from`, or what passes on from the job in `follows`.

import { h } from "../dom.js";
import { headline } from "../states.js";
import { CARRIED, valueAt } from "./request.js";

const jobLink = (id, text) => h("a", { href: `#/jobs/${id}` }, text);

function copyOf(job, me) {
  const change = job.reason === "change_requested" && job.report;
  const isSet = (value) => value && JSON.stringify(value) !== "{}";
  const carried = Object.keys(CARRIED).filter((name) => isSet(valueAt(job, name)));
  // An upload serves only its owner.
  const upload = (id, more) => ({ id: job.owner === me.owner ? id : null, ...more });
  // A follow-up's source is that of the job before it.
  const source = job.follows ? null : job.source;
  return {
    ...job,
    heading: "Run again",
    task: change && job.task ? `${job.task}\n\nWith this change: ${change}` : job.task,
    source,
    attached: {
      files: job.files.map(({ id, name, size }) => upload(id, { name, size })),
      source: source?.upload ? [upload(source.upload, { name: "The earlier job's folder or archive" })] : [],
    },
    needsSecrets: true,
    notes: [
      ["This is a copy of ", jobLink(job.id, headline(job))],
      job.follows && ["Like that one, it starts from the files and the report of ", jobLink(job.follows, "an earlier job"), "."],
      carried.length > 0 && `It also keeps that job's ${new Intl.ListFormat("en").format(carried.map((name) => CARRIED[name]))}.`,
      change && (job.task ? "The change that you asked for is at the end of the task." : `Edit the script, since you asked for this change: ${change}`),
    ],
  };
}

function followUp(job) {
  const { id, image, model, project, setup, env, network, secret_names } = job;
  const notes = [["This starts from the files and the report of ", jobLink(id, headline(job))]];
  return { heading: "Follow up", follows: id, image, model, project, setup, env, network, secret_names, notes };
}

export async function startOf(api, me, query) {
  const read = (name) => api.get(`jobs/${encodeURIComponent(query.get(name))}`);
  let start = { project: query.get("project") };
  if (query.get("from")) start = copyOf(await read("from"), me);
  else if (query.get("follows")) start = followUp(await read("follows"));
  const kind = start.task || (!start.script && me.models.length) ? "task" : "script";
  return { heading: "New job", notes: [], secret_names: [], ...start, kind, confirm: me.confirm === "required" ? me.confirm : start.confirm };
}
