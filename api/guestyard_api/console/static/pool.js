// The pool against its caps: instances, images, guests and workers.

import { fill, h, region, setTitle } from "./dom.js";
import { Poller } from "./live.js";
import { STATES, headline } from "./states.js";
import { counted, sentence } from "./text.js";
import { badge } from "./widgets.js";

function gauge(label, used, cap, note) {
  const figure = cap == null ? used : `${used} of ${cap}`;
  const fullness = { value: cap ? used / cap : 1, "data-full": used >= cap };
  const bar = cap != null && h("progress", { ...fullness, "aria-label": label });
  return h("div.gauge", h("span", label, note && h("span.hint", ` · ${note}`)), h("span.figure", figure), bar);
}

const tile = (label, value, note) => h("div.card.tile", h("span.hint", label), h("strong", value), h("span.hint", note));

const whyQueued = (job) => sentence(job.status.replace(/^Queued, waiting /, ""));

/** Only an admin can read why other owners' jobs wait. */
function queueNote(total, queued) {
  const reasons = [...new Set(queued.map((job) => job.reason))];
  if (reasons.length) return reasons.length === 1 ? reasons[0] : "For several reasons";
  return total ? "Of other owners" : "None waits";
}

function queueCard(total, queued) {
  const row = ({ id, title, where }) => h("li", h("a", { href: `#/jobs/${id}` }, title), h("span.hint", where));
  const reasons = [...Map.groupBy(queued, (job) => job.reason)];
  const more = total - queued.length;
  return h(
    "section.card.queue",
    { "aria-label": "Queue" },
    h("h2", "What the queued jobs wait for"),
    reasons.map(([reason, jobs]) => [h("h3", reason), h("ul.rows", jobs.map(row))]),
    more > 0 && h("p.hint", `The queue has ${counted(more, "more job")}.`),
  );
}

function overview({ instances, jobs, max_guests, max_guests_per_owner, workers, queued }) {
  const sum = (items, name) => items.reduce((total, item) => total + item[name], 0);
  const count = (...states) => states.reduce((total, state) => total + (jobs[state] ?? 0), 0);
  const cap = Math.min(max_guests ?? Infinity, sum(instances, "max_guests"));
  const perOwner = max_guests_per_owner ? `At most ${max_guests_per_owner} for an owner` : "No cap for an owner";
  return h(
    "div.tiles",
    tile("Guests", `${sum(instances, "guests")} of ${cap}`, perOwner),
    tile(workers.length ? "Jobs at work" : "Stalled jobs", count("starting", "running", "stopping"), `On ${counted(workers.length, "worker")}`),
    tile(STATES.queued.label, count("queued"), queueNote(count("queued"), queued)),
    tile(STATES.waiting.label, count("confirming", "waiting"), "For a person"),
  );
}

function health({ healthy, drained }) {
  if (!healthy) return badge("bad", "Unhealthy");
  return drained ? badge("attention", "Drained") : badge("good", "Healthy");
}

function guestRow({ id, image, state, has_job, job_id, owner }) {
  const job = job_id && h("a", { href: `#/jobs/${job_id}` }, `Job ${job_id.slice(0, 8)}`);
  const holder = has_job && `held by ${owner ?? "another owner"}`;
  const stands = state === "stop_pending" ? "Not confirmed off" : sentence(state);
  return h("li", h("code", id), h("span", [image, stands, holder].filter(Boolean).join(" · ")), job);
}

function instanceCard(instance, guests) {
  const imageGauge = (image) => gauge(image.name, image.guests, image.max_guests, image.warm > 0 && `keeps ${image.warm} warm`);
  const own = guests.filter((guest) => guest.instance === instance.name);
  return h(
    "section.card",
    h("div.card-head", h("h2", instance.name), h("span.hint", instance.provider), health(instance)),
    instance.problem && h("p.problem", instance.problem),
    gauge("Guests", instance.guests, instance.max_guests),
    instance.foreign_guests > 0 && h("p.hint", `Other deployments have ${counted(instance.foreign_guests, "guest")} here.`),
    h("h3", "Images"),
    instance.images.map(imageGauge),
    own.length > 0 && [h("h3", "In use"), h("ul.rows", own.map(guestRow))],
  );
}

function drawPool(pool) {
  const workers = pool.workers.map((worker) => gauge(worker.name, worker.jobs, worker.max_jobs));
  return [
    pool.paused && h("p.problem", "An admin has paused the queue. Jobs are accepted, and none starts."),
    !workers.length && h("p.problem", "No worker is running, so no job can start, go on or be stopped."),
    overview(pool),
    pool.queued.length > 0 && queueCard(pool.jobs.queued, pool.queued),
    h(
      "div.cards",
      pool.instances.map((instance) => instanceCard(instance, pool.guests)),
      workers.length > 0 && h("section.card", h("h2", "Workers and their jobs"), workers),
    ),
  ];
}

async function loadPool(api, me) {
  const pool = await api.get("pool");
  const { jobs } = pool.jobs.queued ? await api.get("jobs", { state: "queued" }) : { jobs: [] };
  const where = (job) => [me.admin && job.owner, job.project, job.image].filter(Boolean).join(" · ");
  return { ...pool, queued: jobs.toReversed().map((job) => ({ id: job.id, title: headline(job), reason: whyQueued(job), where: where(job) })) };
}

export function showPool({ main, api, me, signal }) {
  const body = h("div.stack");
  setTitle("Pool");
  fill(main, h("div.heading", h("h1", "Pool")), body);
  return new Poller().run({
    load: () => loadPool(api, me),
    show: region(body, drawPool),
    gist: (pool) => pool,
    slowestSeconds: 10,
    signal,
  });
}
