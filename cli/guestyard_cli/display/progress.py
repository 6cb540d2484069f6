"""Draws uploads and a job's events as they come, on standard error."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.status import Status

from guestyard.client.local.files import OnProgress
from guestyard.types.jobs import Event, Job, State, describe
from guestyard.types.text import clip
from guestyard.types.transcript import OWNER
from guestyard_cli.display.render import counted
from guestyard_cli.display.terminal import errors, plain

MAX_LINE = 2000
# By the kind of its question. With any other kind, a job waits for an answer.
_WAITING = {"kept": "Keeping the guest", "operator": "Held by an operator"}


def _note(kind: str, fields: dict[str, Any]) -> tuple[str, str] | None:
    """The text and style of an event that stands alone."""
    match kind:
        case "message" if fields["role"] == "user":
            attached = "".join(f" [{file['name']}]" for file in fields.get("files", ()))
            return f"> {fields['text']}{attached}", "bold"
        case "message":
            return fields["text"], "italic"
        case "screenshot":
            return f"[screenshot: {fields['url']}]", "dim"
        case "check" if fields["passed"]:
            return f"[check passed] {fields['command']}", "green"
        case "check":
            return f"[check failed] {fields['command']}\n{fields['output']}".strip(), "red"
        case "review":
            verdict, style = ("passed", "green") if fields["passed"] else ("failed", "red")
            return f"[review {verdict}] {fields['text']}", style
        case "visit":
            return f"[{fields['by']} stepped in: {fields['way']}]", "dim"
        case "saved":
            return f"[saved {counted(fields['files'], 'file')}] {fields['note'] or ''}".strip(), "dim"
    return None


@contextmanager
def upload_bar() -> Iterator[OnProgress]:
    """On a terminal only. It pulses until the first bytes are sent."""
    columns = ("{task.description}", progress.BarColumn(), progress.DownloadColumn(binary_units=True))
    with progress.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Packing", total=None)
        yield lambda sent, size: bar.update(task, description="Uploading", completed=sent, total=size)


class Progress:
    def __init__(self) -> None:
        self._spinner = Status("", console=errors)
        self._partial_line = ""
        self._tool = ""
        self._prefix = ""
        # The status of a job that cannot go on. It is shown in place of what the events say.
        self._obstacle: str | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._spinner.start()
        try:
            yield
        finally:
            self._flush()
            self._spinner.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._spinner.stop()
        try:
            yield
        finally:
            self._spinner.start()

    def set_status(self, text: str) -> None:
        if not self._obstacle:
            # A log leaves commands out, because they are printed anyway.
            self._show_status(text, in_logs=not self._tool)

    def show_obstacle(self, job: Job) -> None:
        before, self._obstacle = self._obstacle, job.status if job.obstacle else None
        if self._obstacle != before:
            self._show_status(job.status)

    def _show_status(self, text: str, *, in_logs: bool = True) -> None:
        self._spinner.update(plain(text, "dim"))
        # A log has no spinner.
        if in_logs and not errors.is_terminal:
            errors.print(plain(f"· {text}"))

    def draw(self, event: Event) -> None:
        fields = event.model_dump()
        if fields.get("missed"):
            self._line("[earlier output is no longer kept]", "dim")
        helper = fields.get("helper") and ("[owner] " if fields["helper"] == OWNER else "[helper] ")
        self._prefix = helper or ("[setup] " if fields.get("setup") else "")
        match event.type:
            case "state" if fields["state"] == State.WAITING:
                # The question comes next, and says what the job waits for.
                self._tool = ""
            case "question" if (kind := fields["question"]["kind"]) != "confirm":
                self.set_status(_WAITING.get(kind) or describe(State.WAITING))
            case "state" if not State(fields["state"]).is_final:
                self._tool = ""
                self.set_status(describe(State(fields["state"])))
            case "status":
                self.set_status(fields["text"])
            case "tool_call":
                self._call(fields["name"], fields["arguments"])
            case "output":
                self._output(fields["text"], fields["skipped"])
            case "tool_result":
                self._result(fields)
            case _ if note := _note(event.type, fields):
                self._line(*note)

    def _call(self, name: str, arguments: dict[str, Any]) -> None:
        self._tool = name
        if name in ("shell", "exec"):
            command = arguments.get("command", "")
            text = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
            self._line(f"$ {clip(text.strip(), 600)}", "bold cyan")
        elif name != "ask_user":
            shown = [arguments["path"]] if "path" in arguments else arguments.values()
            self._line(f"{name} {clip(' '.join(map(str, shown)), 200)}", "bold cyan")

    def _output(self, text: str, skipped: int) -> None:
        if skipped:
            self._line(f"[... {skipped} bytes not shown ...]", "dim")
        # Whole lines only, because the spinner redraws the last one.
        lines, newline, self._partial_line = (self._partial_line + text).rpartition("\n")
        if newline:
            errors.print(plain(lines.removesuffix("\r")))
        if len(self._partial_line) > MAX_LINE:
            self._flush()

    def _result(self, fields: dict[str, Any]) -> None:
        self._flush()
        if fields["exit_code"]:
            self._line(f"[exit code {fields['exit_code']}]", "red")
        elif fields["status"] in ("timeout", "cancelled", "interrupted", "uncertain"):
            self._line(f"[{fields['status']}]", "red")
        elif fields["status"] != "ok":
            self._line(f"[{fields['output']}]", "red")
        self._tool = ""

    def _line(self, text: str, style: str) -> None:
        self._flush()
        errors.print(plain(self._prefix + text, style))

    def _flush(self) -> None:
        if self._partial_line:
            errors.print(plain(self._partial_line))
            self._partial_line = ""
