// The owner's projects, or everyone's for an admin.

import { fill, h, setTitle } from "../dom.js";
import { persist } from "../live.js";
import { empty } from "../widgets.js";

export function projectAddress(name, owner, me) {
  return `#/projects/${name}${owner && owner !== me.owner ? `?${new URLSearchParams({ owner })}` : ""}`;
}

export async function showProjects({ main, api, me, signal }) {
  setTitle("Projects");
  const { projects } = await persist(() => api.get("projects", { all_owners: me.admin }), signal);
  const row = ({ name, owner, commit }) =>
    h("li", h("a", { href: projectAddress(name, owner, me) }, h("span.title", name), h("span.hint", owner && `${owner} · `, h("code", commit.slice(0, 8)))));
  const none = empty("No projects yet", h("p", "Name a project when you start a job, and its files are kept for the next one."));
  fill(main, h("div.heading", h("h1", "Projects")), h("div.card.flush", projects.length ? h("ul.entries", projects.map(row)) : none));
}
