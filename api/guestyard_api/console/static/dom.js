// Builds elements. Every string becomes a text node, so nothing foreign is ever parsed as HTML.

import { inert } from "./text.js";

/** Replaces the children. Lists are flattened, and false, null and "" are left out. */
export function fill(element, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...wanted.map((child) => (child instanceof Node ? child : inert(String(child)))));
  return element;
}

/** As in `h("a.button", {href, onclick}, "Open")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/**
 * Gives a function that fills `element` with `draw(value)`, and hides it if that is nothing.
 * It draws only when the value has changed, so that focus, selections and typed text outlive a refresh.
 */
export function region(element, draw) {
  let shown;
  element.hidden = true;
  return (value) => {
    const wanted = JSON.stringify(value ?? null);
    if (wanted === shown) return;
    shown = wanted;
    const hadFocus = element.contains(document.activeElement);
    element.hidden = !fill(element, value && draw(value)).hasChildNodes();
    if (hadFocus && !element.contains(document.activeElement)) document.querySelector("main").focus({ preventScroll: true });
  };
}

export function setTitle(text, urgent = false) {
  document.title = `${urgent ? "● " : ""}${inert(text)} · Guestyard`;
}
