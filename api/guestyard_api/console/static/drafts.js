// What a person has typed and not yet sent. It lasts as long as the tab, and is shown only to the same owner.

import { inTab } from "./storage.js";

export function draft(me, name) {
  const key = `draft.${JSON.stringify([me.owner, name])}`;
  return { get: () => inTab.get(key), set: (value) => inTab.set(key, value) };
}

/** A draft of one text. */
export function draftText(box, kept) {
  box.value = kept.get() ?? "";
  box.addEventListener("input", () => kept.set(box.value));
  return {
    /** Takes out what has been sent, and leaves whatever was typed in the meantime. */
    sent(text) {
      const now = kept.get() ?? "";
      if (!now.startsWith(text)) return;
      box.value = now.slice(text.length).trimStart();
      kept.set(box.value);
    },
  };
}
