"""The `shell` tool, for each operating system and for an agent that may only read."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from guestyard_vmpool.guest import Guest
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.read_only import LINUX_READERS, WINDOWS_READERS, Readers
from guestyard_worker.tools.tool import Filled, NotRunError, Risk, Tool


class _Command(GuestTool):
    name = "shell"
    readers: ClassVar[Readers] = LINUX_READERS
    advanced = ("cwd", "timeout_seconds")

    command: Filled
    cwd: str | None = None
    timeout_seconds: Annotated[float, Field(ge=0)] | None = None

    def seconds(self) -> float | None:
        return self.timeout_seconds

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        run = await guest.run(
            self.command,
            call.seconds,
            key=call.key,
            cwd=self.cwd,
            as_shown=call.is_for_model,
            keep_as=call.keep_as(),
            on_output=call.on_output,
            **self._how(),
        )
        return ToolResult.of(run)

    def _how(self) -> dict[str, Any]:
        """Further options of `Guest.run`."""
        return {}


class Shell(_Command):
    description = (
        "Run a bash command in the project folder, to search, count, calculate, move files or run programs. "
        "Returns its output and exit code."
    )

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

        def _how(self) -> dict[str, Any]:
            try:
                return {"program": allowed.parse(self.command)}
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

    def _how(self) -> dict[str, Any]:
        return {"shell": self.shell}
