// The images that a job has made or changed.

import { request } from "../api.js";
import { fill, h, region } from "../dom.js";
import { onThisOrigin } from "../downloads.js";
import { persist } from "../live.js";
import { counted } from "../text.js";
import { card, openDialog } from "../widgets.js";

// No SVG: it can hold a script, which would run on the console's origin if its picture were opened in a tab.
const TYPES = new Map(Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp" }));
const MOST_IMAGES = 12;
const MOST_BYTES = 10 * 2 ** 20;
const MOST_PIXELS = 25_000_000;

const typeOf = (file) => TYPES.get(file.path.match(/\.(\w+)$/)?.[1].toLowerCase());
const isShown = (file) => typeOf(file) && file.changed && !file.link && !file.holds_secret;

/** The type comes from the list above, so a browser takes the bytes for a picture or for nothing. */
async function loadPicture(file, signal) {
  if (file.size > MOST_BYTES) throw new Error("Too large to show");
  const bytes = await persist(async () => (await request(onThisOrigin(file.url), { signal })).blob(), signal);
  const src = URL.createObjectURL(new Blob([bytes], { type: `image/${typeOf(file)}` }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(src));
  const picture = await new Promise((resolve, reject) => {
    const image = h("img", { alt: "", src, onload: () => resolve(image), onerror: () => reject(new Error("Not an image")) });
  });
  // A small file can unpack to gigabytes. A browser reads its size first, and unpacks it only to draw it.
  if (picture.naturalWidth * picture.naturalHeight > MOST_PIXELS) throw new Error("Too large to show");
  return picture;
}

function thumbnail(file, picture) {
  const draw = (close) => [h("img", { alt: `The image ${file.path}`, src: picture.src }), h("button", { onclick: close }, "Close")];
  return h("button.plain", { onclick: () => openDialog(file.path, draw), title: "Enlarge" }, picture, h("span", file.path));
}

/** One at a time, since a browser has only six connections to the API. */
async function loadAll(files, places, signal) {
  for (const [index, file] of files.entries()) {
    if (signal.aborted) return;
    try {
      fill(places[index], thumbnail(file, await loadPicture(file, signal)));
    } catch (error) {
      fill(places[index], h("span.hint", `${file.path}: ${error.message}`));
    }
  }
}

export function imagesSection({ savedFiles, signal }) {
  const element = card("Images");
  let drawn = new AbortController();

  function draw({ files }) {
    drawn.abort();
    drawn = new AbortController();
    const shown = files.slice(0, MOST_IMAGES);
    const places = shown.map((file) => h("li", h("span.hint", file.path)));
    const more = files.length - shown.length;
    loadAll(shown, places, AbortSignal.any([signal, drawn.signal]));
    return files.length > 0 && [h("h2", "Images"), h("ul.images", places), more > 0 && h("p.hint", `Its files have ${counted(more, "more image")}.`)];
  }

  const update = region(element, draw);
  savedFiles.watch(({ files, saved }) => update({ saved, files: files.filter(isShown) }));
  return { element };
}
