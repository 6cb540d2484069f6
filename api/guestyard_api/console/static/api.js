// Calls the API. Addresses are relative, so the console also works under a proxy's path prefix.

import { inPlainWords } from "./wording.js";

const ANSWER_SECONDS = 30;

export class ApiError extends Error {
  constructor(status, { detail, field }) {
    super(inPlainWords(detail));
    Object.assign(this, { status, field });
  }

  /** The same call may work later. */
  get passes() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

const unreachable = () => new ApiError(0, { detail: "Guestyard does not answer. Try again shortly." });
const refusal = (status, problem) => new ApiError(status, problem?.detail ? problem : { detail: `The server answered ${status}.` });
const inTime = () => AbortSignal.timeout(ANSWER_SECONDS * 1000);
// Not randomUUID, which a page on plain HTTP lacks.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
// A header holds bytes, and the API reads them as UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
const base64url = (bytes) => btoa(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

/** Like `fetch`, but anything other than success throws an ApiError. */
export async function request(url, options) {
  const response = await fetch(url, { ...options, cache: "no-store" }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  throw refusal(response.status, await response.json().catch(() => null));
}

export class Api {
  #headers = {};
  #protocols = ["guestyard"];
  #view;
  #signal;
  #unanswered = new Map();

  /**
   * Either a key, with a user if it is a gateway's, or the `view` token of a read-only link.
   * Once the page's `signal` aborts, nothing more is posted, so a page that has been left starts nothing.
   */
  constructor({ key, user, view }, signal) {
    if (key) this.#headers.Authorization = `Bearer ${asBytes(key)}`;
    if (user) this.#headers["X-Guestyard-User"] = asBytes(user);
    // A WebSocket can have no headers.
    if (key) this.#protocols.push(`guestyard.key.${base64url(asBytes(key))}`);
    if (user) this.#protocols.push(`guestyard.user.${base64url(asBytes(user))}`);
    this.#view = view;
    this.#signal = signal;
  }

  get readOnly() {
    return Boolean(this.#view);
  }

  /** The response, once its headers are in. Anything but success throws. A list in `query` repeats its parameter. */
  open(path, { query, headers, ...options } = {}) {
    const given = Object.entries({ ...query, view: this.#view })
      .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
      .filter(([, value]) => value);
    const url = `v1/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
    return request(url, { ...options, headers: { ...this.#headers, ...headers } });
  }

  get(path, query, signal) {
    return this.#read("json", path, { query, signal: signal ? AbortSignal.any([signal, inTime()]) : inTime() });
  }

  blob(path, query) {
    return this.#read("blob", path, { query, signal: inTime() });
  }

  /** Sent again after a lost reply, it has the same idempotency key, so it makes no second job or message. */
  async post(path, fields = {}, seconds = ANSWER_SECONDS) {
    this.#signal?.throwIfAborted();
    const body = JSON.stringify(fields);
    if (this.#unanswered.get(path)?.body !== body) this.#unanswered.set(path, { body, key: randomKey() });
    const headers = { "Content-Type": "application/json", "Idempotency-Key": this.#unanswered.get(path).key };
    const reply = await this.#read("json", path, { method: "POST", body, headers, signal: AbortSignal.timeout(seconds * 1000) });
    this.#unanswered.delete(path);
    return reply;
  }

  async put(path, fields) {
    this.#signal?.throwIfAborted();
    return this.#read("json", path, { method: "PUT", body: JSON.stringify(fields), signal: inTime() });
  }

  socket(path) {
    const url = new URL(`v1/${path}`, location.href).href.replace(/^http/, "ws");
    return Object.assign(new WebSocket(url, this.#protocols), { binaryType: "arraybuffer" });
  }

  /** It still goes out while the page closes. */
  async delete(path, query) {
    await this.open(path, { method: "DELETE", query, keepalive: true });
  }

  /** Gives the upload's id. `onProgress` gets the fraction that has been sent, which `fetch` cannot tell. */
  upload(file, onProgress, signal) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const [call, body] = [new XMLHttpRequest(), new FormData()];
      body.append("file", file);
      call.open("POST", "v1/uploads");
      call.responseType = "json";
      for (const [name, value] of Object.entries(this.#headers)) call.setRequestHeader(name, value);
      call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
      call.onload = () => (call.status === 201 ? resolve(call.response.id) : reject(refusal(call.status, call.response)));
      call.onerror = () => reject(unreachable());
      call.onabort = () => reject(signal.reason);
      signal.addEventListener("abort", () => call.abort());
      call.send(body);
    });
  }

  async #read(kind, path, options) {
    const response = await this.open(path, options);
    return response[kind]().catch(() => Promise.reject(unreachable()));
  }
}
