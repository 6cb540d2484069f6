"""Rewrites the content of a git commit."""

import re
from collections.abc import Sequence

# A signature would be wrong on a copy. A header continues in lines that start with a space.
_DROPPED_HEADERS = re.compile(rb"\n(?:parent|gpgsig|gpgsig-sha256|mergetag) .*(?:\n .*)*")


def with_parents(content: bytes, parents: Sequence[str]) -> bytes:
    """A commit's content with these parents. If it has them already, it stays the same and keeps its id."""
    headers, gap, message = content.partition(b"\n\n")
    wanted = [parent.encode() for parent in parents]
    if re.findall(rb"\nparent (\w+)", headers) == wanted:
        return content
    tree, *rest = _DROPPED_HEADERS.sub(b"", headers).split(b"\n")
    return b"\n".join([tree, *(b"parent " + parent for parent in wanted), *rest]) + gap + message
