// Calls the API. Addresses are relative, so the console also works under a proxy's path prefix.

const ANSWER_SECONDS = 30;

export class ApiError extends Error {
  constructor(status, { detail, field }) {
    super(detail);
    Object.assign(this, { status, field });
  }

  /** The same call may work later. */
  get passes() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

const unreachable = () => new ApiError(0, { detail: "Guestyard does not answer. Try again shortly." });
const inTime = () => AbortSignal.timeout(ANSWER_SECONDS * 1000);
// Not randomUUID, which a page on plain HTTP lacks.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
// A header holds bytes, and the API reads them as UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

export class Api {
  #headers = {};
  #view;
  #unanswered;

  /** Either a key, with a user if it is a gateway's, or the `view` token of a read-only link. */
  constructor({ key, user, view }) {
    if (key) this.#headers.Authorization = `Bearer ${asBytes(key)}`;
    if (user) this.#headers["X-Guestyard-User"] = asBytes(user);
    this.#view = view;
  }

  get readOnly() {
    return Boolean(this.#view);
  }

  /** The response, once its headers are in. Anything but success throws. */
  async open(path, { query, headers, ...options } = {}) {
    const given = Object.entries({ ...query, view: this.#view }).filter(([, value]) => value);
    const url = `v1/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
    const sent = { ...options, headers: { ...this.#headers, ...headers }, cache: "no-store" };
    const response = await fetch(url, sent).catch(() => Promise.reject(unreachable()));
    if (response.ok) return response;
    const problem = await response.json().catch(() => null);
    const detail = `The server answered ${response.status}.`;
    throw new ApiError(response.status, problem?.detail ? problem : { detail });
  }

  get(path, query) {
    return this.#read("json", path, { query, signal: inTime() });
  }

  blob(path, query) {
    return this.#read("blob", path, { query, signal: inTime() });
  }

  /** Sent again after a lost reply, it has the same idempotency key, so it makes no second job or message. */
  async post(path, fields = {}) {
    const body = JSON.stringify(fields);
    const call = `${path} ${body}`;
    if (this.#unanswered?.call !== call) this.#unanswered = { call, key: randomKey() };
    const headers = { "Content-Type": "application/json", "Idempotency-Key": this.#unanswered.key };
    const reply = await this.#read("json", path, { method: "POST", body, headers, signal: inTime() });
    this.#unanswered = null;
    return reply;
  }

  /** Gives the upload's id. */
  async upload(file) {
    const body = new FormData();
    body.append("file", file);
    return (await this.#read("json", "uploads", { method: "POST", body })).id;
  }

  async #read(kind, path, options) {
    const response = await this.open(path, options);
    return response[kind]().catch(() => Promise.reject(unreachable()));
  }
}
