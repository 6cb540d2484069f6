// The hosts that a job's guest has asked for. A read-only link is told of none.

import { h } from "../dom.js";
import { counted, sentence } from "../text.js";
import { badge, card } from "../widgets.js";
import { section } from "./section.js";

const OUTCOMES = { reached: ["good", "Reached"], refused: ["bad", "Refused"], failed: ["attention", "No answer"] };

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function drawHost({ host, outcome, connections, reason }) {
  const detail = [counted(connections, "connection"), reason && `It ${reason}.`].filter(Boolean).join(". ");
  return h("li", h("span", host), h("span.hint", detail), badge(...(OUTCOMES[outcome] ?? ["quiet", sentence(outcome)])));
}

function drawHosts({ hosts, connections }) {
  const more = sum(Object.values(connections)) - sum(hosts.map((each) => each.connections));
  return [
    h("h2", "Hosts"),
    h("div.scrolling", { tabindex: 0, role: "group", "aria-label": "List of hosts" }, h("ul.rows.hosts", hosts.map(drawHost))),
    more > 0 && h("p.hint", `${counted(more, "more connection")} went to hosts that are not listed.`),
  ];
}

export const hostsSection = () => section(card("Hosts"), (job) => job.network_use, drawHosts);
