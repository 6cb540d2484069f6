// The files that a job has saved. Their links are signed, so the browser downloads them with no key.

import { h, region } from "../dom.js";
import { persist } from "../live.js";
import { counted, size } from "../text.js";
import { outsideLink } from "../widgets.js";

const MOST_ROWS = 200;

function fileRow(file) {
  if (file.holds_secret) return h("li", h("span", file.path), h("span.hint", "Holds a secret, so it has no link"));
  return h("li", outsideLink("a", file.url, file.path), h("span.hint", size(file.size)));
}

function drawFiles({ files, zip_url, note }) {
  const more = files.length - MOST_ROWS;
  if (!files.length && !note) return null;
  return [
    h("div.card-head", h("h2", "Files"), zip_url && outsideLink("a.button", zip_url, "Download all")),
    files.length > 0 && h("ul.rows", files.slice(0, MOST_ROWS).map(fileRow)),
    more > 0 && h("p.hint", `The download has ${counted(more, "more file")}.`),
    note && h("p.hint", note),
  ];
}

export function filesPanel(api, id, signal) {
  const element = h("section.card.files", { "aria-label": "Files" });
  const draw = region(element, drawFiles);
  let wanted;

  /** The list can be long, so it is read again only when the job's save or its links have changed. */
  async function show(job) {
    const version = JSON.stringify([job.saved, job.files_url, job.files_note]);
    if (version === wanted) return;
    wanted = version;
    const none = (note) => ({ files: [], note });
    const load = () => persist(() => api.get(`jobs/${id}/files`), signal).catch((error) => none(error.message));
    const listing = job.saved ? await load() : none(job.files_note);
    if (version === wanted) draw(listing);
  }

  return { element, show };
}
