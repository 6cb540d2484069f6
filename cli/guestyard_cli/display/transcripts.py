"""A transcript, drawn for a person. No text is cut."""

import json
from textwrap import indent

from guestyard.types import transcript as entries
from guestyard_cli.display.terminal import output, plain


def print_transcript(transcript: entries.Transcript) -> None:
    for entry in transcript.entries:
        heading, text = _described(entry)
        if heading:
            by = "" if entry.helper is None else "[owner] " if entry.helper == entries.OWNER else "[helper] "
            output.print(plain(by + heading, "bold"))
        if text.strip():
            output.print(plain(indent(text.rstrip("\n"), "  ")))


def _described(entry: entries.Entry) -> tuple[str, str]:
    match entry:
        case entries.Prompt():
            return entry.role, entry.text
        case entries.Reply():
            # A call that ran has an entry of its own.
            broken = [
                f"A call of {call.name} could not run: {call.problem}" for call in entry.calls if call.problem
            ]
            text = "\n".join(filter(None, (entry.text, *broken)))
            return "agent" if text else "", text
        case entries.Call():
            return entry.name, "\n".join(f"{name}: {_text(value)}" for name, value in entry.arguments.items())
        case entries.SetupCall() | entries.Check():
            return entry.type.removesuffix("_call"), entry.command
        case entries.Result() | entries.SetupResult():
            return _ending(entry.status, entry.exit_code), entry.output
        case entries.Checked():
            return _ending("passed" if entry.passed else "FAILED", entry.exit_code), entry.output
    fields = entry.model_dump(mode="json", exclude_defaults=True, exclude={"type", "helper"})
    return entry.type, "\n".join(f"{name}: {_text(value)}" for name, value in fields.items())


def _ending(status: str, exit_code: int | None) -> str:
    return f"-> {status}" + ("" if exit_code is None else f", exit code {exit_code}")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
