// The guest's latest screen.

import { h } from "../dom.js";
import { persist } from "../live.js";
import { clock } from "../text.js";
import { openDialog } from "../widgets.js";

const ALT = "The guest's screen";

export function screenSection({ api, id, signal }) {
  const picture = h("img", { alt: ALT });
  const taken = h("span.hint");
  const enlarge = () =>
    openDialog("Screen", (close) => [h("img", { alt: ALT, src: picture.src }), h("button", { onclick: close }, "Close")]);
  const element = h(
    "section.card.screen",
    { hidden: true },
    h("div.card-head", h("h2", "Screen"), taken),
    h("button.plain", { onclick: enlarge, title: "Enlarge" }, picture),
  );
  let wanted, shown, loading;

  // One at a time and only the newest, however many events a long job replays.
  async function load() {
    while (shown !== wanted) {
      const event = wanted;
      shown = event;
      const png = await persist(() => api.blob(`jobs/${id}/screenshot`, { id: event.screenshot_id }), signal);
      URL.revokeObjectURL(picture.src);
      picture.src = URL.createObjectURL(png);
      taken.textContent = clock(event.at);
    }
  }

  function onEvents(events) {
    wanted = events.findLast((event) => event.type === "screenshot") ?? wanted;
    if (wanted === shown) return;
    element.hidden = false;
    loading ??= load()
      .catch((error) => (taken.textContent = error.message))
      .finally(() => (loading = null));
  }

  signal.addEventListener("abort", () => URL.revokeObjectURL(picture.src));
  return { element, onEvents };
}
