// A section of a job's page is `{element, show(job), onEvents(events)}`. It may leave out either function.

import { region } from "../dom.js";

/** A section that fills `element` with `draw(pick(job))` whenever what is picked changes, and hides if that is nothing. */
export function section(element, pick, draw) {
  const update = region(element, draw);
  return { element, show: (job) => update(pick(job)) };
}

/** Several sections as one, inside `element`. Those that are null are left out. */
export function together(element, sections) {
  const present = sections.filter(Boolean);
  element.append(...present.map((each) => each.element));
  return {
    element,
    show(job) {
      for (const each of present) each.show?.(job);
    },
    onEvents(events) {
      for (const each of present) each.onEvents?.(events);
    },
  };
}
