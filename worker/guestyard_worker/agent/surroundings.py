"""What an agent or a helper is told about its guest, its project and its budget, once, before its task."""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from guestyard.types.masks import Masks
from guestyard.types.network import rule_in_words
from guestyard.types.text import one_line, printable, storable
from guestyard.types.transcript import Prompt
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.overview import FolderEntry, Overview
from guestyard_worker.agent.messages import SURROUNDINGS
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.steps.budget import Budget

_SETUP_CHARACTERS = 600
_LINE_CHARACTERS = 200
# Each part gets a share of the model's context, up to this many tokens.
_MAX_LIST_TOKENS, _MAX_NOTES_TOKENS = 400, 4000
# A file of this size is shown with it, so that the model searches it and does not read it through.
_LARGE_BYTES = 10_000
_RIGHTS = {
    "root": "You are root.",
    "sudo": "You can use sudo.",
    "administrator": "You are an administrator.",
    "user": "You have only an ordinary user's rights.",
}


def surroundings(
    guest: Guest, overview: Overview | None, budget: Budget, context_tokens: int, more: Sequence[str]
) -> list[Prompt]:
    """`more` is said too. What differs least between jobs comes first, to stay in a server's cache."""
    masks = guest.masks
    lines = [*_machine(guest, overview), f"Today is {datetime.now(UTC):%Y-%m-%d} (UTC).", _budget(budget)]
    if setup := budget.journal.attempt.job.setup:
        lines.append(f"This setup has already run: {_line('; '.join(setup), masks, _SETUP_CHARACTERS)}")
    if overview:
        lines.append(_folder(overview, masks, min(context_tokens // 32, _MAX_LIST_TOKENS)))
    texts = ["\n".join(filter(None, [*lines, *more]))]
    if overview and overview.notes.strip():
        texts.append(_notes(overview.notes, masks, min(context_tokens // 16, _MAX_NOTES_TOKENS)))
    return [Prompt(role="system", text=text, mark=SURROUNDINGS) for text in texts]


def about_checks(checks: Sequence[str], masks: Masks, context_tokens: int) -> str:
    if not checks:
        return ""
    commands = "\n".join(f"$ {masks.hide(check)}" for check in checks)
    shown = clip_tokens(commands, min(context_tokens // 32, _MAX_LIST_TOKENS))
    return f"After your report these checks are run, and must pass:\n{shown}"


async def look_around(guest: Guest, budget: Budget, *, closely: bool = False) -> Overview | None:
    """None if the guest does not tell soon. The agent can then look for itself."""
    key = await guest.new_key()
    with suppress(TimeoutError):
        async with asyncio.timeout(min(guest.limits.patience_seconds, budget.working_seconds() / 4)):
            return await guest.overview(closely=closely, key=key)
    return None


def _machine(guest: Guest, overview: Overview | None) -> Iterator[str]:
    """Only the names of variables, since an image's values are its operator's business."""
    if overview:
        yield f"The system is {_line(overview.system, guest.masks)}. {_RIGHTS[overview.rights]}"
    yield f"The machine can reach {rule_in_words(guest.network)}."
    if names := guest.variables.keys() - guest.secrets.keys():
        yield f"These environment variables are set: {_listed(names)}."
    if guest.secrets:
        yield f"These secret environment variables are set: {_listed(guest.secrets)}."
    if guest.masks:
        yield (
            "You see [secret:NAME] in place of a secret's value, and it becomes the value again in what you "
            "write. In commands, use the variable. Put no secret in a file unless the task needs that."
        )


def _budget(budget: Budget) -> str:
    limits, seconds = budget.journal.attempt.job.limits, budget.seconds
    parts = [
        f"{budget.steps} steps",
        f"{seconds // 60:.0f} minutes" if seconds >= 120 else f"{seconds:.0f} seconds",
    ]
    if limits.tokens and not budget.journal.helper:
        parts.append(f"{limits.tokens} tokens")
    return f"You have at most {', '.join(parts[:-1])} and {parts[-1]}."


def _folder(overview: Overview, masks: Masks, room: int) -> str:
    shown = []
    for entry in overview.entries:
        text = _entry(entry, masks)
        if (room := room - count_tokens(text) - 1) < 0:
            break
        shown.append(text)
    if overview.has_more or len(shown) < len(overview.entries):
        shown.append("and more")
    what = "It" if any("/" in entry.name for entry in overview.entries) else "Its top level"
    holds = f"{what} holds: {', '.join(shown)}" if shown else "It is empty."
    return f"The project folder is {_line(overview.folder, masks)}. {holds}"


def _entry(entry: FolderEntry, masks: Masks) -> str:
    """In quotes and on one line, so that no name can pass for a sentence of ours."""
    name = masks.hide(storable(entry.name)) + ("/" if entry.size is None else "")
    quoted = printable(json.dumps(name, ensure_ascii=False))
    return f"{quoted} ({entry.size // 1000} kB)" if entry.size and entry.size >= _LARGE_BYTES else quoted


def _notes(text: str, masks: Masks, room: int) -> str:
    shown = clip_tokens(masks.hide(printable(text)).strip(), room)
    # Tildes are made harmless, and not outnumbered, since a fence could otherwise be as long as the text.
    shown = re.sub("~{3,}", "~~", shown)
    return f"The project's AGENTS.md follows. Keep to it, unless the task says otherwise.\n~~~\n{shown}\n~~~"


def _line(text: str, masks: Masks, limit: int = _LINE_CHARACTERS) -> str:
    return one_line(masks.hide(printable(masks.hide(text))), limit)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
