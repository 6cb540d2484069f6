// The jobs, newest first, by state and by words.

import { fill, h, region, setTitle } from "./dom.js";
import { Poller } from "./live.js";
import { STATES, headline, isFinal, requestOf, stateBadge } from "./states.js";
import { ago, counted, duration, oneLine, sentence } from "./text.js";
import { empty } from "./widgets.js";

function address(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `#/jobs?${new URLSearchParams(given)}` : "#/";
}

function filters(chosen) {
  const chip = (state, label) => h("a.chip", { href: address({ state }), "aria-current": state === chosen && "true" }, label);
  const chips = Object.entries(STATES).map(([state, { label }]) => chip(state, label));
  return h("div.chips", { role: "group", "aria-label": "State" }, chip(null, "All"), chips);
}

function progress(job) {
  if (job.question?.kind === "ask") return `Asks: ${job.question.text}`;
  if (!isFinal(job.state)) return job.status;
  const work = job.steps > 0 && `${counted(job.steps, "step")} in ${duration(job.seconds)}`;
  return [job.reason !== "completed" && sentence(job.reason), work].filter(Boolean).join(" · ");
}

function summary(job, me) {
  return {
    state: job.state,
    kind: job.kind,
    title: headline(job),
    progress: oneLine(progress(job), 160),
    where: [me.admin && job.owner, job.project, job.image].filter(Boolean).join(" · "),
    age: ago(job.created_at),
  };
}

function drawRow({ state, kind, title, progress, where, age }) {
  return [
    stateBadge(state),
    h("span.title", { "data-kind": kind }, title),
    h("span.age", age),
    h("span.progress", progress),
    h("span.where", where),
  ];
}

/** A job keeps its row from one refresh to the next, so that the focus stays on it. */
function jobRows(list, me) {
  const rows = new Map();
  function rowOf(id) {
    const link = h("a", { href: `#/jobs/${id}` });
    return { item: h("li", link), update: region(link, drawRow) };
  }
  return (jobs) => {
    for (const [id, row] of rows) {
      if (!jobs.some((job) => job.id === id)) rows.delete(id) && row.item.remove();
    }
    jobs.forEach((job, index) => {
      if (!rows.has(job.id)) rows.set(job.id, rowOf(job.id));
      const { item, update } = rows.get(job.id);
      update(summary(job, me));
      if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
    });
  };
}

function matches(job, words) {
  const text = [job.id, requestOf(job), job.owner, job.project, job.image, Object.values(job.labels)].join(" ");
  return words.every((word) => text.toLowerCase().includes(word));
}

function drawNothing({ filtered }) {
  if (filtered) return empty("No job matches");
  return empty("No jobs yet", h("p", "Give an agent a task, or run a script, on a machine of its own."));
}

export function showJobs({ main, api, me, query, signal }) {
  const [state, cursor] = [query.get("state"), query.get("cursor")];
  const search = h("input", { type: "search", placeholder: "Search this page", "aria-label": "Search this page" });
  const [list, nothing, paging] = [h("ul.jobs"), h("div"), h("div.paging")];
  const showRows = jobRows(list, me);
  const showNothing = region(nothing, drawNothing);
  const showPaging = region(paging, ({ next }) => [
    cursor && h("a.button", { href: address({ state }) }, "Newest"),
    next && h("a.button", { href: address({ state, cursor: next }) }, "Older"),
  ]);

  function show(page) {
    const words = search.value.toLowerCase().match(/\S+/g) ?? [];
    const jobs = page.jobs.filter((job) => matches(job, words));
    showRows(jobs);
    showNothing(!jobs.length && { filtered: Boolean(state || cursor || words.length) });
    showPaging({ next: page.next });
    setTitle("Jobs", page.jobs.some((job) => job.question));
    search.oninput = () => show(page);
  }

  const heading = h("div.heading", h("h1", "Jobs"), search, h("a.button.primary", { href: "#/new" }, "New job"));
  fill(main, heading, filters(state), h("div.card.flush", list, nothing), paging);
  return new Poller().run({
    load: () => api.get("jobs", { state, cursor }),
    gist: (page) => page.jobs.map((job) => [job.id, job.state, job.status]),
    slowestSeconds: 8,
    show,
    signal,
  });
}
