// One job's page. It reads the job and follows its events, and hands both to its sections.

import { fill, h, setTitle } from "../dom.js";
import { Poller, persist } from "../live.js";
import { headline, isFinal, mayRunOn } from "../states.js";
import { activitySection } from "./activity.js";
import { changesSection } from "./changes.js";
import { checksSection } from "./checks.js";
import { buttonsSection } from "./controls.js";
import { followEvents } from "./events.js";
import { filesSection } from "./files.js";
import { hostsSection } from "./hosts.js";
import { imagesSection } from "./images.js";
import { questionSection } from "./question.js";
import { reportSection } from "./report.js";
import { watchSavedFiles } from "./saved-files.js";
import { screenSection } from "./screen.js";
import { together } from "./section.js";
import { detailsSection, statusSection, titleSection, warningSection } from "./summary.js";

// Each makes a section, or null, from `{api, me, id, signal, act, refresh, savedFiles}`. A read-only link has no `me` and no `act`.
const HEAD = [titleSection, statusSection, buttonsSection];
const BODY = [warningSection, questionSection, reportSection, imagesSection, changesSection, activitySection];
const SIDE = [screenSection, filesSection, checksSection, hostsSection, detailsSection];

// No event tells of a worker that has died, so a live job is read more often.
const slowestSeconds = (job) => (isFinal(job.state) && !mayRunOn(job) ? 30 : 8);

export async function showJob({ main, api, me, id, signal }) {
  const poller = new Poller();
  const refresh = () => poller.nudge();
  let changes = 0;

  /** Posts to one of the job's routes that reply with the job, and shows and gives that. */
  async function act(verb, body) {
    // After a refusal too, which usually means that the page is behind.
    const job = await api.post(`jobs/${id}/${verb}`, body).finally(refresh);
    changes++;
    show(job);
    return job;
  }

  /** A reading that a change overtook would bring an answered question back. */
  async function load() {
    const before = changes;
    const job = await api.get(`jobs/${id}`);
    return before === changes ? job : load();
  }

  const savedFiles = watchSavedFiles({ api, id, signal });
  const context = { api, me, id, signal, act: api.readOnly ? null : act, refresh, savedFiles };
  const area = (selector, makers) => together(h(selector), makers.map((make) => make(context)));
  const page = together(h("div"), [
    area("div.job-head", HEAD),
    together(h("div.job"), [area("div.stack", BODY), area("aside.stack", SIDE)]),
  ]);

  function show(job) {
    if (signal.aborted) return;
    page.show(job);
    savedFiles.show(job);
    setTitle(headline(job), Boolean(job.question));
  }

  function onEvents(events) {
    page.onEvents(events);
    if (events.some((event) => event.type !== "output")) refresh();
  }

  show(await persist(load, signal));
  fill(main, page.element);
  await Promise.all([
    followEvents(api, id, onEvents, signal),
    poller.run({ load, show, gist: (job) => [job.state, job.status, job.queue_position], slowestSeconds, signal }),
  ]);
}
