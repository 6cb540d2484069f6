// The jobs, newest first, by state and by words.

import { fill, h, region, setTitle } from "./dom.js";
import { Poller, pause } from "./live.js";
import { STATES, headline, isFinal, standing } from "./states.js";
import { ago, counted, duration, oneLine, sentence, timeLeft } from "./text.js";
import { badge, empty } from "./widgets.js";

const TYPING_SECONDS = 0.3;
const FILTERS = { project: "project", owner: "owner", id: "id_prefix" };

function address(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `#/jobs?${new URLSearchParams(given)}` : "#/";
}

function drawChips({ state: chosen, q }) {
  const chip = (state, label) => h("a.chip", { href: address({ state, q }), "aria-current": state === chosen && "true" }, label);
  return [chip(null, "All"), Object.entries(STATES).map(([state, { label }]) => chip(state, label))];
}

function progress(job, text) {
  const { question } = job;
  const work = isFinal(job.state) && job.steps > 0 && `${counted(job.steps, "step")} in ${duration(job.seconds)}`;
  const parts = [question?.deadline && timeLeft(question.deadline), question?.kind === "ask" ? `Asks: ${question.text}` : text, work];
  return parts.filter(Boolean).join(" · ");
}

function summary(job, me) {
  const { tone, label, text } = standing(job);
  return {
    tone,
    label,
    kind: job.kind,
    title: headline(job),
    progress: oneLine(progress(job, text), 160),
    where: [me.admin && job.owner, job.project, job.image].filter(Boolean).join(" · "),
    age: ago(job.created_at),
  };
}

function drawRow({ tone, label, kind, title, progress, where, age }) {
  return [
    badge(tone, label),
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

function drawNothing({ filtered, searching, why }) {
  if (searching) return empty("Searching…");
  if (filtered) return empty("No job matches", why && h("p", why));
  return empty("No jobs yet", h("p", "Give an agent a task, or run a script, on a machine of its own."));
}

function drawPaging({ state, q, cursor, next }) {
  return [
    cursor && h("a.button", { href: address({ state, q }) }, "Newest"),
    next && h("a.button", { href: address({ state, q, cursor: next }) }, "Older"),
  ];
}

/** The API's parameters for what is typed: words, a whole id, and filters such as `project:shop`. */
function searchFor(typed) {
  const [query, words] = [{ label: [] }, []];
  for (const word of typed.split(/\s+/)) {
    const [, name, value] = word.replace(/^[0-9a-f]{32}$/i, "id:$&").match(/^(\w+):(.+)/) ?? [];
    if (name === "label") query.label.push(value);
    else if (Object.hasOwn(FILTERS, name)) query[FILTERS[name]] = name === "id" ? value.toLowerCase() : value;
    else words.push(word);
  }
  return { ...query, q: words.join(" ") };
}

/** A long search may stop before it has found anything, and say where to go on. */
async function loadPage(api, { state, q, cursor }, signal) {
  // Such as a project's name that is half typed.
  const refused = (error) => (error.status === 422 ? { jobs: [], why: sentence(error.message) } : Promise.reject(error));
  let page = { jobs: [], next: cursor };
  do {
    page = await api.get("jobs", { state, ...searchFor(q), cursor: page.next }, signal).catch(refused);
  } while (!page.jobs.length && page.next);
  return page;
}

export async function showJobs({ main, api, me, query, signal }) {
  let filter = { state: query.get("state"), q: query.get("q") ?? "", cursor: query.get("cursor") };
  let searching = new AbortController();
  const search = h("input", { type: "search", value: filter.q, maxlength: 1000, placeholder: "Search", "aria-label": "Search the jobs" });
  const [chips, list, nothing, paging] = [h("div.chips", { role: "group", "aria-label": "State" }), h("ul.jobs"), h("div", { role: "status" }), h("div.paging")];
  const [showChips, showRows] = [region(chips, drawChips), jobRows(list, me)];
  const [showNothing, showPaging] = [region(nothing, drawNothing), region(paging, drawPaging)];

  function show({ jobs, next, why }) {
    showRows(jobs);
    showNothing(!jobs.length && { filtered: Object.values(filter).some(Boolean), why });
    showPaging({ ...filter, next });
    setTitle("Jobs", jobs.some((job) => job.question));
  }

  // The words go in the address at once, so that Back and a reload find them.
  search.oninput = () => {
    filter = { state: filter.state, q: search.value.trim() };
    history.replaceState(null, "", address(filter));
    searching.abort();
  };

  const heading = h("div.heading", h("h1", "Jobs"), search, h("a.button.primary", { href: "#/new" }, "New job"));
  fill(main, heading, chips, h("div.card.flush", list, nothing), paging);
  for (let wait = 0; !signal.aborted; wait = TYPING_SECONDS) {
    searching = new AbortController();
    const until = AbortSignal.any([signal, searching.signal]);
    showChips(filter);
    await pause(wait, until);
    if (filter.q && !until.aborted) {
      show({ jobs: [] });
      showNothing({ searching: true });
    }
    const polling = new Poller().run({
      load: () => loadPage(api, filter, until),
      gist: (page) => page.jobs.map((job) => [job.id, job.state, job.status]),
      // A search may read every job, so it is seldom repeated.
      quickestSeconds: filter.q ? 15 : 1,
      slowestSeconds: filter.q ? 60 : 8,
      show,
      signal: until,
    });
    const failing = polling.catch((error) => until.aborted || Promise.reject(error));
    await Promise.race([failing, new Promise((resolve) => until.addEventListener("abort", resolve))]);
  }
}
