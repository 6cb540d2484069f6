"""A job's question as it is put to the person, past the model, by a client that has dialogs."""

import re
import textwrap
from dataclasses import dataclass
from datetime import UTC
from typing import Literal, Self

from guestyard.types.jobs import Job
from guestyard.types.requests import Body, ShortText, Text
from guestyard.types.text import printable

# Open WebUI's dialog neither wraps a code block nor scrolls, so more would push its buttons off the screen.
COLUMNS = 54
LINES = 14


class Response(Body):
    """What the person did. Only the client sends this: the tool has no field for it."""

    session_id: ShortText
    question_id: ShortText
    action: Literal["accept", "decline", "dismiss"]
    text: Text | None = None


@dataclass(frozen=True)
class Dialog:
    session_id: str
    question_id: str
    title: str
    advice: str
    # Written by a model, a guest or a user, unlike the title and the advice.
    quote: str
    label: str
    prefilled: str = ""

    @classmethod
    def of(cls, job: Job | None) -> Self | None:
        if job is None or job.question is None or job.question.kind in ("operator", "kept"):
            return None
        question, text = job.question, _shown(job.question.text)
        silence = question.silence_warning(UTC)
        if question.plan:
            advice = f"Type approve to let it work, or say what should change. {silence}"
            return cls(job.id, question.id, "Approve this plan?", advice, text, "Your answer")
        if question.kind == "ask":
            options = "".join(f"\n- {_shown(option)}" for option in question.options)
            advice = f"Answer here, or cancel to answer in the chat. {silence}"
            return cls(job.id, question.id, "The agent has a question", advice, text + options, "Your answer")
        project = f", in the project {job.project}" if job.project else ""
        attached = "".join(f"\nAttached: {_shown(file.name)}" for file in job.files)
        advice = f"Run it as it is, edit it first, or cancel. {silence}"
        title = f"Run this on {job.image}{project}?"
        return cls(job.id, question.id, title, advice, text + attached, "Task", text)

    def as_text(self) -> str:
        return f"{self.title}\n\n{self.quote}\n\n{self.advice}"

    def as_markdown(self) -> str:
        lines = [part for line in self.quote.split("\n") for part in textwrap.wrap(line, COLUMNS) or [""]]
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.quote))])
        where = "Scroll the box below to read it all." if self.prefilled else "Cancel to read it in the chat."
        more = f"**There are {len(lines) - LINES} more lines.** {where} " if len(lines) > LINES else ""
        return "\n".join([fence, *lines[:LINES], fence, "", more + self.advice])


def is_edited(task: str, given: str) -> bool:
    """A form may leave an unchanged field out, and one with a single line drops the line breaks."""
    return bool(given) and _shown(given) not in (_shown(task), _shown(task).replace("\n", ""))


def _shown(text: str) -> str:
    return printable(text).strip()
