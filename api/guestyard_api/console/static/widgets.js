// Parts that several pages share.

import { fill, h } from "./dom.js";
import { counted } from "./text.js";

export const badge = (tone, text) => h("span.badge", { "data-tone": tone }, text);

/** A link to an address that the API gave. Only the web's schemes make one. */
export function outsideLink(selector, url, ...children) {
  const safe = /^https?:$/.test(new URL(url, location.href).protocol);
  return safe ? h(selector, { href: url, rel: "noreferrer" }, children) : h("span", children);
}

export function facts(rows) {
  const known = rows.filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export const empty = (heading, ...more) => h("div.empty", h("h2", heading), more);

export const card = (label, classes = "") => h(`section.card${classes}`, { "aria-label": label });

const UNFOLDED_LINES = 25;
const UNFOLDED_CHARACTERS = 3000;

/** `content` as it is, or behind a fold if its `text` is long. The fold shows its start, or with `fromEnd` its end. */
export function folded(content, text, { fromEnd = false } = {}) {
  const lines = text.split("\n").length;
  if (lines <= UNFOLDED_LINES && text.length <= UNFOLDED_CHARACTERS) return content;
  const box = h("div.folded", { "data-from-end": fromEnd }, content);
  const all = lines > UNFOLDED_LINES ? `Show all ${counted(lines, "line")}` : "Show all";
  const fold = (isFolded) => (fill(toggle, box.classList.toggle("folded", isFolded) ? all : "Show less").ariaExpanded = String(!isFolded));
  function onclick() {
    fold(!box.classList.contains("folded"));
    toggle.scrollIntoView({ block: "nearest" });
  }
  // Tab can reach a link that the fold hides.
  box.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && fold(false));
  const toggle = h("button.plain.unfold", { type: "button", "aria-expanded": "false", onclick }, all);
  return h("div", toggle, box);
}

/** Opens a modal dialog of `draw(close)`. The browser keeps the focus in it, and Escape closes it. */
export function openDialog(heading, draw) {
  const dialog = h("dialog", { "aria-label": heading, onclose: () => dialog.remove() });
  fill(dialog, h("h2", heading), draw(() => dialog.close()));
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return dialog;
}
