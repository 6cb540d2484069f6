// Holds a redraw back while a person is selecting text, since it would take their selection away.

const waiting = new Map();
let pressed = null;

export function isBeingSelected(element) {
  const selection = getSelection();
  return element.contains(pressed) || (!selection.isCollapsed && selection.containsNode(element, true));
}

/** Runs `draw` now, or once nothing in `element` is selected. Only the newest for an element runs. */
export function unlessSelected(element, draw) {
  waiting.delete(element);
  if (isBeingSelected(element)) waiting.set(element, draw);
  else draw();
}

function catchUp() {
  for (const [element, draw] of [...waiting]) unlessSelected(element, draw);
}

function release() {
  pressed = null;
  catchUp();
}

addEventListener("pointerdown", (event) => (pressed = event.target));
for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, release);
document.addEventListener("selectionchange", catchUp);
