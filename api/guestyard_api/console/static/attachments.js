// The files of a form: listed, added and removed, and uploaded when the form is sent.

import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { size } from "./text.js";

const CHANGED = "It has changed or moved since you picked it. Attach it again.";
const GONE = "It is no longer here. Attach it again, or remove it.";
const EXPIRED = "Its upload has expired. Attach it again, or remove it.";

/** A browser refuses to read a file that has been changed since it was picked. */
async function checkUnchanged(file) {
  const reader = file.stream().getReader();
  await reader.read().catch(() => Promise.reject(new Error(CHANGED)));
  await reader.cancel();
}

/**
 * One row. It has the `files` that were picked, and `pack(signal)`, which makes of them the file to upload.
 * Or it has the `id` of an earlier job's upload, which is not ours to delete.
 */
class Attachment {
  #note = h("span.hint");
  #bar = h("progress", { hidden: true });
  #problem = h("span.fault");
  #removed = new AbortController();

  constructor(given, onRemove) {
    Object.assign(this, given);
    this.#bar.ariaLabel = `Upload of ${this.name}`;
    const remove = h("button.plain", { type: "button", "aria-label": `Remove ${this.name}`, onclick: onRemove }, "Remove");
    this.element = h("li", h("span", this.name), this.#note, remove, this.#bar, this.#problem);
    fill(this.#note, this.note ?? (this.size >= 0 && size(this.size)));
    if (!this.id && !this.files) this.fail(this.broken ?? GONE, true);
  }

  fail(why, forGood) {
    if (forGood) this.broken = why;
    fill(this.#problem, why);
    return new Error(`${this.name}: ${why}`);
  }

  async check() {
    if (this.broken) throw this.fail(this.broken);
    for (const file of this.files ?? []) await checkUnchanged(file).catch(() => Promise.reject(this.fail(CHANGED, true)));
  }

  async upload(api, limit, leaving) {
    if (this.id) return;
    const signal = AbortSignal.any([leaving, this.#removed.signal]);
    fill(this.#problem);
    this.#bar.removeAttribute("value");
    this.#bar.hidden = false;
    try {
      const file = await this.pack(signal);
      if (file.size > limit.bytes) throw new Error(limit.why);
      this.id = await api.upload(file, (part) => (this.#bar.value = part), signal);
      this.isUnused = true;
    } catch (error) {
      signal.throwIfAborted();
      await this.check();
      throw Object.assign(this.fail(error.message), { status: error.status });
    } finally {
      this.#bar.hidden = true;
    }
  }

  /** Gives its part of the owner's quota back. If that fails, the upload expires by itself. */
  async free(api) {
    if (!this.isUnused) return;
    const id = this.id;
    this.id = this.isUnused = null;
    await api.delete(`uploads/${id}`).catch(() => {});
  }

  remove() {
    this.#removed.abort();
    this.element.remove();
  }
}

export const attachable = (file) => ({ name: file.name, size: file.size, files: [file], pack: () => file });

/** A list of files. Its element gets a `change` event whenever that changes. */
export class Attachments {
  #rows = [];
  #freeing = [];
  #page;
  #limit;
  element = h("ul.attachments", { tabindex: -1 });

  constructor({ api, me, signal }) {
    this.#page = { api, signal };
    this.#limit = { bytes: me.upload_mb * 2 ** 20, why: `It is over ${me.upload_mb} MiB, the most for one upload.` };
    const freeAll = () => this.#rows.map((row) => row.free(api));
    addEventListener("pagehide", freeAll, { signal });
    signal.addEventListener("abort", freeAll);
  }

  /** An input that adds what is picked, as `make(files)` describes it. */
  picker(attributes, make = (files) => files.map(attachable)) {
    const onchange = async () => {
      const files = [...input.files];
      input.value = "";
      if (files.length) this.add(await make(files));
    };
    const input = h("input.unseen", { type: "file", onchange, ...attributes });
    return input;
  }

  /** One of the same name is replaced. */
  add(descriptions) {
    for (const given of descriptions) {
      this.#remove(this.#rows.filter((row) => row.name === given.name));
      const row = new Attachment(given, () => {
        this.#remove([row]);
        this.element.focus();
      });
      if (row.size > this.#limit.bytes) row.fail(this.#limit.why, true);
      this.#rows.push(row);
      this.element.append(row.element);
    }
    this.#changed();
  }

  clear() {
    this.#remove(this.#rows);
  }

  get isEmpty() {
    return !this.#rows.length;
  }

  /** What a draft can keep. A browser cannot open a picked file again, so such a row comes back asking for it. */
  describe() {
    return this.#rows.map(({ name, size, id, files }) => ({ name, size, id: files ? null : id }));
  }

  /**
   * Uploads the files, and gives the result of `post(ids)`. Sent again, it uploads none of them twice.
   * Removing a file, leaving the page or aborting `stop` during the upload ends it with an AbortError.
   */
  async send(post, stop = this.#page.signal) {
    const { api } = this.#page;
    const [rows, signal] = [[...this.#rows], AbortSignal.any([this.#page.signal, stop])];
    await Promise.all(this.#freeing.splice(0));
    for (const row of rows) await row.check();
    for (const row of rows) await row.upload(api, this.#limit, signal);
    signal.throwIfAborted();
    if (rows.some((row) => !this.#rows.includes(row))) throw new DOMException("A file was removed.", "AbortError");
    return this.#post(rows, post);
  }

  async #post(rows, post) {
    // From here on a job may need them, even if its reply is lost.
    const unused = rows.filter((row) => row.isUnused);
    for (const row of unused) row.isUnused = false;
    try {
      const result = await post(rows.map((row) => row.id));
      this.#remove(rows);
      return result;
    } catch (error) {
      const mayHaveWorked = error instanceof ApiError && (error.status === 0 || error.status >= 500);
      for (const row of unused) row.isUnused = !mayHaveWorked;
      if (this.#page.signal.aborted) for (const row of unused) row.free(this.#page.api);
      const expired = rows.find((row) => error.message.includes(row.id));
      throw expired ? expired.fail(EXPIRED, true) : error;
    }
  }

  #remove(rows) {
    this.#rows = this.#rows.filter((row) => !rows.includes(row));
    for (const row of rows) {
      row.remove();
      this.#freeing.push(row.free(this.#page.api));
    }
    this.#changed();
  }

  #changed() {
    this.element.dispatchEvent(new Event("change", { bubbles: true }));
  }
}
