"""Rewrites the content of a git commit."""

import re
from collections.abc import Sequence

# A signature would be wrong on a copy. A header continues in lines that start with a space.
_DROPPED_HEADERS = re.compile(rb"\n(?:parent|gpgsig|gpgsig-sha256|mergetag) .*(?:\n .*)*")


def with_parents(content: bytes, parents: Sequence[str], tree: str | None = None) -> bytes:
    """A commit's content with these parents, and any new tree. If nothing changes, it keeps its id."""
    headers, gap, message = content.partition(b"\n\n")
    wanted = [parent.encode() for parent in parents]
    if re.findall(rb"\nparent (\w+)", headers) == wanted and not tree:
        return content
    first, *rest = _DROPPED_HEADERS.sub(b"", headers).split(b"\n")
    first = f"tree {tree}".encode() if tree else first
    return b"\n".join([first, *(b"parent " + parent for parent in wanted), *rest]) + gap + message
