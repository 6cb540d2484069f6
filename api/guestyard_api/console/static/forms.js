// A form that sends once at a time, and puts a refusal in the words of its own labels.

import { fill, h } from "./dom.js";
import { untilBack } from "./live.js";
import { sentence } from "./text.js";

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint && h("span.hint", hint));
}

export const choice = (label, attributes) => h("label.choice", h("input", attributes), label);

/** A box for a line or two of text, which grows. */
export const textBox = (label) => h("textarea", { name: "text", rows: 1, required: true, placeholder: label, "aria-label": label });

/** The control for a field of the API, such as `checks.2`: by its name, or by one of its `data-fields`. */
function controlFor(form, name) {
  const fits = (each) => `${name}.`.startsWith(`${each}.`);
  const names = (control) => [control.name, ...(control.dataset.fields?.split(" ") ?? [])];
  return [...form.elements].find((control) => !control.closest("[hidden]") && names(control).some(fits));
}

function labelOf(control) {
  const label = control.labels?.[0];
  return control.dataset.label ?? control.ariaLabel ?? (label?.querySelector(".label") ?? label)?.textContent;
}

/** The API lists faults as "field: why; field: why". */
function withLabels(form, message) {
  return message.replace(/(^|; )(\w+(?:\.[^:;]*)?): /g, (_, start, name) => {
    const control = controlFor(form, name);
    return `${start}${control ? labelOf(control) : sentence(name.replaceAll(".", " "))}: `;
  });
}

/** A line for the reason why something failed. If that is an API that is away, the line says when it is back. */
export function problemLine() {
  const element = h("p.problem", { role: "alert", hidden: true });
  let shown = null;

  async function show(error, text = error.message) {
    shown = error;
    fill(element, text).hidden = false;
    if (error.status === 0 && (await untilBack(() => shown === error && element.isConnected))) {
      fill(element, "The connection was lost, and is back. Try again.");
    }
  }

  function clear() {
    shown = null;
    element.hidden = true;
  }

  return { element, show, clear };
}

/**
 * A form that runs `send(values, button)`, once at a time. If that throws, the form shows why and keeps its input.
 * Ctrl+Enter submits it from a text area.
 */
export function form(send, ...children) {
  const problem = problemLine();

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.clear();
    try {
      await send(new FormData(element), event.submitter);
    } catch (error) {
      if (error.name === "AbortError") return;
      problem.show(error, error.field ? withLabels(element, error.message) : error.message);
      const control = error.field && controlFor(element, error.field);
      reveal(control)?.focus();
    } finally {
      element.ariaBusy = null;
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  }

  const element = h("form", { onsubmit, onkeydown }, children, problem.element);
  // The browser cannot point at a wrong value that is folded away.
  element.addEventListener("invalid", (event) => reveal(event.target), true);
  return element;
}

function reveal(control) {
  control?.closest("details")?.setAttribute("open", "");
  return control;
}

export function readValues(fields, wanted) {
  const controls = [...fields.elements].filter((each) => each.name && each.type !== "file" && wanted(each));
  const chosen = controls.filter((each) => each.type !== "radio" || each.checked);
  return Object.fromEntries(chosen.map((each) => [each.name, each.type === "checkbox" ? each.checked : each.value]));
}

export function writeValues(fields, values) {
  for (const [name, value] of Object.entries(values)) {
    const control = fields.elements.namedItem(name);
    const property = control?.type === "checkbox" ? "checked" : "value";
    if (!control || value === "" || control[property] === value) continue;
    control[property] = value;
    control.closest?.("details")?.setAttribute("open", "");
  }
}
