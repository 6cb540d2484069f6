// The saved agents that the key may change or run.

import { fill, h, setTitle } from "../dom.js";
import { persist } from "../live.js";
import { oneLine } from "../text.js";
import { empty } from "../widgets.js";

function drawNone(me) {
  if (!me.writes_agents) return empty("No agents for this key", h("p", "Saving one takes the scope agents:write, and running another's takes agents:run:NAME."));
  return empty("No saved agents yet", h("p", "A saved agent is a task's settings under a name. It then runs with only a message."));
}

export async function showAgents({ main, api, me, signal }) {
  setTitle("Agents");
  const { agents } = me.writes_agents ? await persist(() => api.get("agents"), signal) : { agents: [] };
  const shared = me.runs_agents.filter((name) => !agents.some((agent) => agent.name === name));
  const all = [...agents, ...shared.map((name) => ({ name, description: "Shared with this key" }))];

  function row({ name, description, instructions, author }) {
    const about = [me.admin && author, oneLine(description || instructions, 160)].filter(Boolean).join(" · ");
    return h("li", h("a", { href: `#/agents/${name}` }, h("span.title", name), h("span.hint", about)));
  }

  fill(
    main,
    h("div.heading", h("h1", "Agents"), me.writes_agents && h("div.buttons", h("a.button.primary", { href: "#/new-agent" }, "New agent"))),
    h("div.card.flush", all.length ? h("ul.entries", all.map(row)) : drawNone(me)),
  );
}
