"""Marks a result as one. Some templates show it as the user's message, and a small model believes that."""

import json
from itertools import count

from guestyard.types.text import one_line, printable
from guestyard.types.transcript import FileChanges, Result


def labelled(tool: str, result: Result, text: str) -> str:
    """`text` is what is shown of the result. It lacks the closing tag, so a guest cannot end it early."""
    tags = (f"output{number or ''}" for number in count())
    tag = next(each for each in tags if f"</{each}>" not in text)
    # A file tool says by itself what it has changed.
    changes = f"\n{_in_words(result.changes)}" if result.changes and tool == "shell" else ""
    return f"Result of {one_line(tool, 60)}:\n<{tag}>\n{text}\n</{tag}>{changes}"


def _in_words(changes: FileChanges) -> str:
    """On one line, and each name in quotes, so that none can pass for a sentence of ours."""
    kinds = {"Created": changes.created, "Changed": changes.changed, "Deleted": changes.deleted}
    parts = [
        f"{kind}: {printable(json.dumps(paths, ensure_ascii=False))[1:-1]}."
        for kind, paths in kinds.items()
        if paths
    ]
    if changes.more:
        parts.append(f"Changes not listed: {changes.more}.")
    return f"[{' '.join(parts) or 'No file in the project was changed.'}]"
