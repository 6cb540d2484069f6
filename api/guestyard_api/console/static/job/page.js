// One job's page. Its events feed the timeline and the screen, and the job itself feeds the rest.

import { fill, h, region, setTitle } from "../dom.js";
import { Poller, persist } from "../live.js";
import { headline, isFinal } from "../states.js";
import { drawChecks } from "./checks.js";
import { allowed, drawButtons, steering } from "./controls.js";
import { followEvents } from "./events.js";
import { filesPanel } from "./files.js";
import { drawQuestion, questionOf, silenceOf } from "./question.js";
import { screenPanel } from "./screen.js";
import { detailsOf, drawDetails, drawReport, drawRequest, drawStatus, longRequest, statusOf } from "./summary.js";
import { Timeline } from "./timeline.js";

const card = (label, classes = "") => h(`section.card${classes}`, { "aria-label": label });

export async function showJob({ main, api, me, id, signal }) {
  const poller = new Poller();
  const timeline = new Timeline();
  const screen = screenPanel(api, id, signal);
  const files = filesPanel(api, id, signal);
  const act = api.readOnly ? null : change;
  const steer = act && steering(api, me, act);
  const updates = [];
  // From the events, since the job has its results only once it has ended.
  const checked = [];
  let changes = 0;

  async function change(verb, body) {
    // After a refusal too, which usually means that the page is behind.
    show(await api.post(`jobs/${id}/${verb}`, body).finally(() => poller.nudge()));
    changes++;
  }

  /** Its reply is not shown, because an answer may overtake it. The next key makes up for a failure. */
  function typing(question_id) {
    api.post(`jobs/${id}/typing`, { question_id }).catch(() => {}).finally(() => poller.nudge());
  }

  /** A reading that a change overtook would bring an answered question back. */
  async function load() {
    const before = changes;
    const job = await api.get(`jobs/${id}`);
    return before === changes ? job : load();
  }

  /** An element that shows `draw(pick(job))`. */
  function part(element, pick, draw) {
    const update = region(element, draw);
    updates.push((job) => update(pick(job)));
    return element;
  }

  const silence = part(h("p.hint"), silenceOf, (text) => text);
  const page = [
    h(
      "div.job-head",
      part(h("h1"), (job) => [job.kind, headline(job)], ([kind, text]) => h("span", { "data-kind": kind }, text)),
      part(h("p.status", { role: "status" }), statusOf, drawStatus),
      act && part(h("div.buttons"), allowed, (may) => drawButtons(may, api, act)),
    ),
    h(
      "div.job",
      h(
        "div.stack",
        part(card("Question", ".question"), questionOf, (open) => drawQuestion(open, act, typing, silence)),
        part(card("Report"), (job) => (isFinal(job.state) || job.ends_as) && job, drawReport),
        h("section.card", h("h2", "Timeline"), part(h("div"), longRequest, drawRequest), timeline.element, steer?.element),
      ),
      h(
        "aside.stack",
        screen.element,
        files.element,
        part(card("Checks"), ({ checks }) => ({ checks, results: checked }), drawChecks),
        part(card("Details"), detailsOf, drawDetails),
      ),
    ),
  ];

  function show(job) {
    if (signal.aborted) return;
    files.show(job);
    for (const update of updates) update(job);
    steer?.offer(allowed(job).steer);
    setTitle(headline(job), Boolean(job.question));
  }

  function onEvents(events) {
    timeline.add(events);
    checked.push(...events.filter((event) => event.type === "check"));
    const newest = events.findLast((event) => event.type === "screenshot");
    if (newest) screen.show(newest);
    if (events.some((event) => event.type !== "output")) poller.nudge();
  }

  show(await persist(load, signal));
  fill(main, page);
  await Promise.all([
    followEvents(api, id, onEvents, signal),
    poller.run({ load, show, gist: (job) => [job.state, job.status, job.queue_position], slowestSeconds: 30, signal }),
  ]);
}
