// The list of a job's files, read once for all the sections that show it.

import { persist } from "../live.js";

const depth = (file) => file.path.split("/").length;

/** The top folder comes first, so that a deep tree cannot push a result out of a list. */
export const topFirst = (files) => files.toSorted((one, other) => depth(one) - depth(other));

export function watchSavedFiles({ api, id, signal }) {
  const watchers = [];
  let wanted;

  /** The list can be long, so it is read again only when the job's save or its links have changed. */
  async function show(job) {
    const version = JSON.stringify([job.saved, job.files_url, job.files_note]);
    if (version === wanted) return;
    wanted = version;
    const none = (note) => ({ files: [], note });
    const load = () => persist(() => api.get(`jobs/${id}/files`), signal).catch((error) => none(error.message));
    const listing = await (job.saved ? load() : none(job.files_note));
    if (version !== wanted) return;
    const files = topFirst(listing.files);
    for (const watcher of watchers) watcher({ ...listing, files, saved: job.saved?.id });
  }

  return { show, watch: (watcher) => watchers.push(watcher) };
}
