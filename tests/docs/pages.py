"""The project's Markdown files, read by a real parser."""

import re
import subprocess
from collections import Counter
from functools import cache

from markdown_it import MarkdownIt

from tests.rig.basics import ROOT

_PARSER = MarkdownIt("commonmark").enable("table")


def files(*patterns):
    """Also those that are not committed yet, but none that git ignores."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


@cache
def tokens(page):
    return _PARSER.parse(page.read_text())


def links(page):
    """The address of each link and image."""
    inline = (child for token in tokens(page) for child in token.children or ())
    return [address for child in inline if (address := child.attrGet("href") or child.attrGet("src"))]


@cache
def anchors(page):
    """The anchors that GitHub and Gitea give the headings. A repeated heading gets -1, -2 and so on."""
    found, seen = set(), Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return found
