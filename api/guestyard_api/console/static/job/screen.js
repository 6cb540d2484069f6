// The guest's latest screen, and the way to take it over.

import { fill, h } from "../dom.js";
import { persist } from "../live.js";
import { takeOver } from "../screen/take-over.js";
import { clock } from "../text.js";
import { card, openDialog } from "../widgets.js";
import { mayEnter } from "./controls.js";

const ALT = "The guest's screen";

export function screenSection(context) {
  const { api, me, id, signal } = context;
  const picture = h("img", { alt: ALT });
  const taken = h("span.hint");
  const enlarge = () =>
    openDialog("Screen", (close) => [h("img", { alt: ALT, src: picture.src }), h("button", { onclick: close }, "Close")]);
  const frame = h("button.plain", { hidden: true, onclick: enlarge, title: "Enlarge" }, picture);
  const take = h("button", { hidden: true, onclick: () => takeOver(context) }, "Take over");
  const element = fill(card("Screen", ".screen"), h("div.card-head", h("h2", "Screen"), taken), frame, take);
  let wanted, shown, loading, job;

  function show(now) {
    job = now;
    take.hidden = !(me && mayEnter(job, me) && (wanted || me.desktops.includes(job.image)));
    frame.hidden = !wanted;
    element.hidden = frame.hidden && take.hidden;
  }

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
    show(job);
    loading ??= load()
      .catch((error) => (taken.textContent = error.message))
      .finally(() => (loading = null));
  }

  signal.addEventListener("abort", () => URL.revokeObjectURL(picture.src));
  return { element, show, onEvents };
}
