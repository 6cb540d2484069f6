// A dialog that asks before something that cannot be undone.

import { h } from "./dom.js";
import { form } from "./forms.js";
import { openDialog } from "./widgets.js";

/** `button` is a selector and a label. If `send()` throws, the dialog stays and says why. */
export function askFirst({ heading, text, button, back = "Keep going" }, send) {
  openDialog(heading, (close) => {
    const buttons = h("div.buttons", h("button", { type: "button", onclick: close }, back), h(...button));
    return form(() => send().then(close), h("p", text), buttons);
  });
}

/** A button that deletes what the page shows, and then goes to the page at `next`. */
export function deleteButton({ api }, { noun, text, path, query, next }) {
  const question = { heading: `Delete this ${noun}?`, text, button: ["button.danger", `Delete ${noun}`], back: "Keep it" };
  async function send() {
    const address = location.hash;
    await api.delete(path, query);
    // Not the page's signal, which also aborts when the page finds the thing gone.
    if (location.hash === address) location.replace(next);
  }
  return h("button.danger", { onclick: () => askFirst(question, send) }, "Delete");
}
