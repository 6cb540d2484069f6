// The files that a job has saved. Their links are signed, so the browser downloads them with no key.

import { h, region } from "../dom.js";
import { downloadLink } from "../downloads.js";
import { problemLine } from "../forms.js";
import { counted, size } from "../text.js";
import { card } from "../widgets.js";

const MOST_ROWS = 200;

function drawFiles({ files, zip_url, note }, problem) {
  function row(file) {
    if (file.holds_secret) return h("li", h("span", file.path), h("span.hint", "Holds a secret, so it has no link"));
    return h("li", downloadLink("a", file.url, problem, file.path), h("span.hint", size(file.size)));
  }

  if (!files.length && !note) return null;
  const more = files.length - MOST_ROWS;
  return [
    h("div.card-head", h("h2", "Files"), zip_url && downloadLink("a.button", zip_url, problem, "Download all")),
    problem.element,
    files.length > 0 && h("ul.rows", files.slice(0, MOST_ROWS).map(row)),
    more > 0 && h("p.hint", `The download has ${counted(more, "more file")}.`),
    note && h("p.hint", note),
  ];
}

export function filesSection({ savedFiles }) {
  const [element, problem] = [card("Files", ".files"), problemLine()];
  savedFiles.watch(region(element, (listing) => drawFiles(listing, problem)));
  return { element };
}
