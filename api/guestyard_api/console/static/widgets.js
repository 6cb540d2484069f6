// Parts that several pages share.

import { fill, h } from "./dom.js";

export const badge = (tone, text) => h("span.badge", { "data-tone": tone }, text);

/** A link to an address that the API gave. Only the web's schemes make one. */
export function outsideLink(selector, url, ...children) {
  const safe = /^https?:$/.test(new URL(url, location.href).protocol);
  return safe ? h(selector, { href: url, rel: "noreferrer" }, children) : h("span", children);
}

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint && h("span.hint", hint));
}

export const choice = (label, attributes) => h("label.choice", h("input", attributes), label);

export function facts(rows) {
  const known = rows.filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export const empty = (heading, ...more) => h("div.empty", h("h2", heading), more);

/**
 * A form that runs `send(values, button)`, once at a time. If that throws, the form shows why and keeps its input.
 * Ctrl+Enter submits it from a text area.
 */
export function form(send, ...children) {
  const problem = h("p.problem", { role: "alert", hidden: true });

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.hidden = true;
    try {
      await send(new FormData(element), event.submitter);
    } catch (error) {
      fill(problem, error.message).hidden = false;
      pointAt(element.elements.namedItem(error.field ?? ""));
    } finally {
      element.ariaBusy = null;
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  }

  const element = h("form", { onsubmit, onkeydown }, children, problem);
  return element;
}

function pointAt(control) {
  if (!(control instanceof Element)) return;
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

/** Opens a modal dialog of `draw(close)`. The browser keeps the focus in it, and Escape closes it. */
export function openDialog(heading, draw) {
  const dialog = h("dialog", { "aria-label": heading, onclose: () => dialog.remove() });
  fill(dialog, h("h2", heading), draw(() => dialog.close()));
  document.querySelector("main").append(dialog);
  dialog.showModal();
}
