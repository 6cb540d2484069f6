// One project: its files, its newest jobs, and what can be done to it.

import { deleteButton } from "../ask-first.js";
import { fill, h, setTitle } from "../dom.js";
import { downloadButton } from "../downloads.js";
import { problemLine } from "../forms.js";
import { topFirst } from "../job/saved-files.js";
import { persist } from "../live.js";
import { headline, standing } from "../states.js";
import { ago, counted, size } from "../text.js";
import { badge, card } from "../widgets.js";

const MOST_ROWS = 200;
const MOST_JOBS = 10;
const DELETING = "Its files and its history are deleted for good. Its jobs keep their own files until they expire.";

function filesCard(files, download) {
  const [rows, note] = [h("ul.rows"), h("p.hint", { role: "status" })];
  const search = h("input", { type: "search", placeholder: "Find a file", "aria-label": "Find a file", oninput: draw });

  function row(file) {
    const button = download("button.plain", `files/${encodeURIComponent(file.path)}`, file.path.split("/").at(-1), file.path);
    return h("li", button, h("span.hint", file.link ? `Symlink to ${file.link}` : size(file.size)));
  }

  function draw() {
    const words = search.value.trim().toLowerCase();
    const found = files.filter((file) => file.path.toLowerCase().includes(words));
    fill(rows, found.slice(0, MOST_ROWS).map(row));
    fill(note, found.length > MOST_ROWS && `These are the first ${MOST_ROWS} of ${counted(found.length, "file")}.`, !found.length && "No files.");
  }

  draw();
  return fill(card("Files", ".files"), h("div.card-head", h("h2", "Files"), search), rows, note);
}

function drawJobs({ jobs, next }) {
  function row(job) {
    const { tone, label } = standing(job);
    return h("li", h("a", { href: `#/jobs/${job.id}` }, headline(job)), h("span.hint", ago(job.created_at)), badge(tone, label));
  }
  return jobs.length ? h("ul.rows", jobs.map(row)) : h("p.hint", next ? "None among the newest jobs." : "Its jobs have expired, or have been deleted.");
}

export async function showProject(page) {
  const { main, api, me, name, signal } = page;
  const owner = page.query.get("owner") ?? me.owner;
  const [path, query, problem] = [`projects/${name}`, { owner }, problemLine()];
  setTitle(name);
  const { files, commit } = await persist(() => api.get(`${path}/files`, query), signal);

  const download = (selector, route, file, text) => downloadButton(selector, { api, path: `${path}/${route}`, query, name: file }, problem, text);
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  const facts = [me.admin && `Owned by ${owner}`, counted(files.length, "file"), size(bytes), `commit ${commit.slice(0, 8)}`];
  const buttons = h(
    "div.buttons",
    owner === me.owner && h("a.button.primary", { href: `#/new?project=${name}` }, "Start a job on it"),
    download("button", "files.zip", `${name}.zip`, "Download all"),
    download("button", "bundle", `${name}.bundle`, "Download the git bundle"),
    deleteButton(page, { noun: "project", text: DELETING, path, query, next: "#/projects" }),
  );
  const jobs = h("div", h("p.hint", "Searching…"));
  fill(
    main,
    h("div.job-head", h("h1", name), h("p.status", facts.filter(Boolean).join(" · ")), buttons),
    h("div.job", h("div.stack", problem.element, filesCard(topFirst(files), download)), fill(card("Newest jobs"), h("h2", "Newest jobs"), jobs)),
  );
  const found = api.get("jobs", { project: name, owner, limit: MOST_JOBS }, signal);
  fill(jobs, await found.then(drawJobs, (error) => h("p.hint", error.message)));
}
