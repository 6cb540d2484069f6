"""The tools that need no screen: commands and files, which the guest's runner performs, and questions."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, Field

from guestyard.jobs import Question
from guestyard.requests import MAX_TEXT
from guestyard.store.attempt import OutputMark
from guestyard.transcript import Call, CallStatus, Result
from guestyard_vmpool.output import RunResult
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.read_only import LINUX_READERS, WINDOWS_READERS, Readers
from guestyard_worker.agent.tool import Bench, Ending, Filled, NotRunError, Risk, Tool

_STATUS: dict[str, CallStatus] = {
    "timeout": "timeout",
    "cancelled": "cancelled",
    "interrupted": "interrupted",
    "not_started": "failed",
}


def result_of(call_id: str, run: RunResult) -> Result:
    status = _STATUS.get(run.state, "failed" if run.exit_code else "ok")
    return Result(
        call_id=call_id,
        status=status,
        output=run.text(),
        exit_code=run.exit_code,
        seconds=round(run.seconds, 3),
    )


class _RunnerTool(Tool):
    async def perform(self, bench: Bench, call: Call) -> Ending:
        request = {"operation": self.name} | self._request(bench)
        run = await bench.runner.run(call.call_id, call.generation, request, self._relay(bench, call))
        return [result_of(call.call_id, run)]

    async def stop(self, bench: Bench, call: Call, status: CallStatus) -> Result:
        result = result_of(
            call.call_id, await bench.runner.run(call.call_id, call.generation, {"operation": "cancel"})
        )
        # Otherwise it had just ended by itself.
        return result.model_copy(update={"status": status}) if result.status == "cancelled" else result

    def _request(self, bench: Bench) -> dict[str, object]:
        return self.model_dump(exclude_defaults=True)

    def _relay(self, bench: Bench, call: Call) -> "_OutputRelay | None":
        return None


class _Command(_RunnerTool):
    name = "shell"
    readers: ClassVar[Readers] = LINUX_READERS

    command: Filled
    timeout_seconds: Annotated[float, Field(ge=0)] | None = None

    def seconds(self, bench: Bench) -> float:
        return self.timeout_seconds or super().seconds(bench)

    def _request(self, bench: Bench) -> dict[str, object]:
        seconds = min(self.seconds(bench), bench.budget.working_seconds())
        return super()._request(bench) | {"timeout_seconds": seconds}

    def _relay(self, bench: Bench, call: Call) -> "_OutputRelay":
        return _OutputRelay(bench.journal, call.call_id)


class Shell(_Command):
    description = "Run a bash command in the project folder. Returns its output and exit code."

    @classmethod
    def within(cls, risks: frozenset[Risk]) -> type[Tool] | None:
        return super().within(risks) or _reading_shell(cls.readers).within(risks)

    @classmethod
    def may_change(cls, arguments: Mapping[str, Any]) -> bool:
        command = str(arguments.get("command"))
        try:
            cls.readers.parse(command)
        except ValueError:
            return True
        # This one had a shell, which also runs what is inside double quotes.
        return "$(" in command or "`" in command


@cache
def _reading_shell(allowed: Readers) -> type[Tool]:
    class ReadingShell(_Command):
        description = f"Run a command that only reads, in the project folder. {allowed.guidance()}"
        risk = "read"

        def _request(self, bench: Bench) -> dict[str, object]:
            try:
                return super()._request(bench) | {"program": allowed.parse(self.command)}
            except ValueError as error:
                raise NotRunError(f"Nothing ran. {str(error).rstrip('.')}. {allowed.guidance()}") from None

    return ReadingShell


class WindowsShell(Shell):
    description = (
        "Run a Windows PowerShell 5.1 command (it has no && or ||) in the project folder, or a batch script "
        'with shell "cmd". Returns its output and exit code.'
    )
    readers = WINDOWS_READERS

    shell: Literal["powershell", "cmd"] = "powershell"


class ReadFile(_RunnerTool):
    name = "read_file"
    description = "Read a text file."
    risk = "read"

    path: Filled


class WriteFile(_RunnerTool):
    name = "write_file"
    description = "Create or replace a text file, or append to it."
    risk = "write"

    path: Filled
    content: str
    append: bool = False

    def _request(self, bench: Bench) -> dict[str, object]:
        # An operation of its own, because an older runner would ignore a flag and replace the file.
        return super()._request(bench) | ({"operation": "append_file"} if self.append else {})


class EditFile(_RunnerTool):
    name = "edit_file"
    description = "Replace the text old, which must occur once in the file, with new."
    risk = "write"

    path: Filled
    # Models are trained on several spellings of these two.
    old: Filled = Field(validation_alias=AliasChoices("old", "old_text", "old_string", "old_str"))
    new: str = Field(validation_alias=AliasChoices("new", "new_text", "new_string", "new_str"))


class AskUser(Tool):
    name = "ask_user"
    description = "Ask the user a question. Only when you cannot go on without the answer."
    risk = "ask"

    question: Annotated[Filled, Field(max_length=MAX_TEXT)]
    options: Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=20)] | None = None

    async def perform(self, bench: Bench, call: Call) -> Ending:
        answer = bench.journal.attempt.answers.get(call.call_id)
        if answer is not None:
            return [Result(call_id=call.call_id, status="ok", output=answer)]
        if reason := bench.budget.spent():
            raise NotRunError(f"Nobody was asked. {bench.budget.describe(reason)}", "cancelled")
        return Question(id=call.call_id, kind="ask", text=self.question, options=self.options or [])

    async def stop(self, bench: Bench, call: Call, status: CallStatus) -> Result:
        """An answer that has come still counts for the last report."""
        answer = bench.journal.attempt.answers.get(call.call_id)
        return Result(call_id=call.call_id, status=status if answer is None else "ok", output=answer or "")


class _OutputRelay:
    """Publishes a command's new output, from where any earlier attempt left off."""

    def __init__(self, journal: Journal, call_id: str) -> None:
        self._journal = journal
        mark = journal.attempt.output_mark
        self._mark = mark if mark.call_id == call_id else OutputMark(call_id, 0)

    async def __call__(self, result: RunResult) -> None:
        if chunk := result.since(self._mark.offset):
            self._mark = OutputMark(self._mark.call_id, chunk.end)
            event = {"call_id": self._mark.call_id, "text": chunk.text, "skipped": chunk.skipped}
            await self._journal.attempt.record(
                events=[self._journal.signed(("output", event))], output_mark=self._mark
            )
