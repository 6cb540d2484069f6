// Downloads. One that fails says why in a `problemLine`, and leaves the page as it is.

import { request } from "./api.js";
import { h } from "./dom.js";

const save = (href, name) => h("a", { href, download: name }).click();

/** A signed link starts with `public_url`, which may not be where this page came from. */
export const onThisOrigin = (url) => url.slice(url.indexOf("/v1/links/") + 1);

function reporting(problem, work) {
  return (event) => {
    event.preventDefault();
    problem.clear();
    work().catch(problem.show);
  };
}

/** For a signed link, which the browser streams to disk. It is tried first, since a browser would not tell why it failed. */
export function downloadLink(selector, url, problem, text) {
  const href = onThisOrigin(url);
  const onclick = reporting(problem, async () => {
    await (await request(href)).body.cancel();
    save(href, "");
  });
  return h(selector, { href, download: true, onclick }, text);
}

/** For a route that needs the key. Its reply is held in memory. */
export function downloadButton(selector, { api, path, query, name }, problem, text) {
  const onclick = reporting(problem, async () => {
    const bytes = await (await api.open(path, { query })).blob();
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    save(href, name);
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  return h(selector, { type: "button", onclick }, text);
}
