"""The tools that need no screen: commands and files, which the guest's runner performs, and questions."""

from typing import Annotated, Literal

from pydantic import AliasChoices, Field

from guestyard.jobs import Question
from guestyard.requests import MAX_TEXT
from guestyard.store.attempt import Attempt, OutputMark
from guestyard.transcript import Call, CallStatus, Result
from guestyard_vmpool.output import RunResult
from guestyard_worker.agent.tool import Bench, Ending, Filled, Tool

_STATUS: dict[str, CallStatus] = {"timeout": "timeout", "interrupted": "interrupted", "not_started": "failed"}


class _RunnerTool(Tool):
    async def perform(self, bench: Bench, call: Call) -> Ending:
        request = self._request(bench) | {"operation": self.name}
        result = await bench.runner.run(call.call_id, call.generation, request, self._relay(bench, call))
        return [
            Result(
                call_id=call.call_id,
                status=_STATUS.get(result.state, "failed" if result.exit_code else "ok"),
                output=result.text(),
                exit_code=result.exit_code,
                seconds=round(result.seconds, 3),
            )
        ]

    def _request(self, bench: Bench) -> dict[str, object]:
        return self.model_dump(exclude_defaults=True)

    def _relay(self, bench: Bench, call: Call) -> "_OutputRelay | None":
        return None


class Shell(_RunnerTool):
    name = "shell"
    description = "Run a bash command in the project folder. Returns its output and exit code."

    command: Filled
    timeout_seconds: Annotated[float, Field(ge=0)] | None = None

    def _request(self, bench: Bench) -> dict[str, object]:
        seconds = min(self.timeout_seconds or bench.command_seconds, bench.journal.attempt.seconds_left())
        return super()._request(bench) | {"timeout_seconds": seconds}

    def _relay(self, bench: Bench, call: Call) -> "_OutputRelay":
        return _OutputRelay(bench.journal.attempt, call.call_id)


class WindowsShell(Shell):
    description = (
        "Run a Windows PowerShell 5.1 command (it has no && or ||) in the project folder, or a batch script "
        'with shell "cmd". Returns its output and exit code.'
    )

    shell: Literal["powershell", "cmd"] = "powershell"


class ReadFile(_RunnerTool):
    name = "read_file"
    description = "Read a text file."

    path: Filled


class WriteFile(_RunnerTool):
    name = "write_file"
    description = "Create or replace a text file."

    path: Filled
    content: str


class EditFile(_RunnerTool):
    name = "edit_file"
    description = "Replace the text old, which must occur once in the file, with new."

    path: Filled
    # Models are trained on several spellings of these two.
    old: Filled = Field(validation_alias=AliasChoices("old", "old_text", "old_string", "old_str"))
    new: str = Field(validation_alias=AliasChoices("new", "new_text", "new_string", "new_str"))


class AskUser(Tool):
    name = "ask_user"
    description = "Ask the user a question. Only when you cannot go on without the answer."

    question: Annotated[Filled, Field(max_length=MAX_TEXT)]
    options: Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=20)] | None = None

    async def perform(self, bench: Bench, call: Call) -> Ending:
        answer = bench.journal.attempt.answers.get(call.call_id)
        if answer is None:
            return Question(id=call.call_id, kind="ask", text=self.question, options=self.options or [])
        return [Result(call_id=call.call_id, status="ok", output=answer)]


class _OutputRelay:
    """Publishes a command's new output, from where any earlier attempt left off."""

    def __init__(self, attempt: Attempt, call_id: str) -> None:
        self._attempt = attempt
        mark = attempt.output_mark
        self._mark = mark if mark.call_id == call_id else OutputMark(call_id, 0)

    async def __call__(self, result: RunResult) -> None:
        if chunk := result.since(self._mark.offset):
            self._mark = OutputMark(self._mark.call_id, chunk.end)
            event = {"call_id": self._mark.call_id, "text": chunk.text, "skipped": chunk.skipped}
            await self._attempt.record(events=[("output", event)], output_mark=self._mark)
