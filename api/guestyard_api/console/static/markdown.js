// Draws the tree that the API makes of a report's Markdown. It has only harmless tags, and only safe addresses.

import { h } from "./dom.js";

const TOP_HEADING = 3;

export function drawMarkdown(tree) {
  // A report's headings go below its card's, and skip no level, whichever levels its author chose.
  const above = [];
  function headingTag(level) {
    while (above.at(-1) >= level) above.pop();
    return `h${Math.min(TOP_HEADING + above.push(level) - 1, 6)}`;
  }

  function draw(node) {
    if (typeof node === "string") return node;
    const { tag, href, start, align } = node;
    const children = (node.children ?? []).map(draw);
    if (/^h\d$/.test(tag)) return children.length > 0 && h(headingTag(Number(tag[1])), children);
    // The title tells where it leads, whatever its words claim.
    if (tag === "a") return h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, children);
    if (tag === "table") return h("div.wide", { tabindex: 0, role: "group", "aria-label": "Table" }, h(tag, children));
    return h(tag === "th" && !children.length ? "td" : tag, { start, "data-align": align }, children);
  }

  return h("div.markdown", tree.map(draw));
}
