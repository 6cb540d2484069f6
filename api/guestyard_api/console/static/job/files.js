// The files that a job has saved. Their links are signed, so the browser downloads them with no key.

import { h, region } from "../dom.js";
import { downloadLink } from "../downloads.js";
import { problemLine } from "../forms.js";
import { persist } from "../live.js";
import { counted, size } from "../text.js";
import { card } from "../widgets.js";

const MOST_ROWS = 200;

const depth = (file) => file.path.split("/").length;

function drawFiles({ files, zip_url, note }, problem) {
  function row(file) {
    if (file.holds_secret) return h("li", h("span", file.path), h("span.hint", "Holds a secret, so it has no link"));
    return h("li", downloadLink("a", file.url, problem, file.path), h("span.hint", size(file.size)));
  }

  if (!files.length && !note) return null;
  const more = files.length - MOST_ROWS;
  // The top folder comes first, so that a deep tree cannot push a result out of the list.
  const listed = files.toSorted((one, other) => depth(one) - depth(other)).slice(0, MOST_ROWS);
  return [
    h("div.card-head", h("h2", "Files"), zip_url && downloadLink("a.button", zip_url, problem, "Download all")),
    problem.element,
    files.length > 0 && h("ul.rows", listed.map(row)),
    more > 0 && h("p.hint", `The download has ${counted(more, "more file")}.`),
    note && h("p.hint", note),
  ];
}

export function filesSection({ api, id, signal }) {
  const element = card("Files", ".files");
  const problem = problemLine();
  const draw = region(element, (listing) => drawFiles(listing, problem));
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
