"""Runs a job's checks in its guest, once for each report."""

from dataclasses import dataclass

from guestyard.types.jobs import CheckResult
from guestyard.types.text import one_line
from guestyard.types.transcript import Check, Checked
from guestyard_vmpool.guest import CallKey, Guest
from guestyard_worker.steps.handlers import recorded
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.reports import result_text
from guestyard_worker.tools.guest_tool import ToolResult

OUTPUT_CHARACTERS = 2000


@dataclass(frozen=True)
class Checks:
    guest: Guest
    journal: Journal
    command_seconds: float
    # For a job that always ends by being asked to finish.
    outlast_finish: bool = False

    async def run(self) -> list[CheckResult]:
        """Fewer results than checks if the job's time ran out first, or it was asked to finish."""
        transcript, commands = self.journal.transcript, self.journal.attempt.job.checks
        while len(done := transcript.since_reply(Checked)) < len(commands):
            started = transcript.since_reply(Check)[len(done) :]
            if self._is_over() and not started:
                break
            check = started[0] if started else await self._start(commands[len(done)])
            if (checked := await self._finish(check)) is None:
                break
            await self.journal.add(checked)
        return [CheckResult(**each.model_dump()) for each in done]

    def _is_over(self) -> bool:
        attempt = self.journal.attempt
        return (attempt.is_finishing and not self.outlast_finish) or attempt.seconds_left() <= 0

    async def _start(self, command: str) -> Check:
        key = await self.guest.new_key()
        check = Check(call_id=key.id, command=command, generation=key.generation)
        await self.journal.add(check, status=one_line(f"Checking: {command}", 160))
        return check

    async def _finish(self, check: Check) -> Checked | None:
        """None if the job's end cut it off, which says nothing about the work."""
        key = CallKey(check.call_id, check.generation)
        seconds = min(self.command_seconds, self.journal.attempt.seconds_left())
        run = await (
            self.guest.cancel(key)
            if self._is_over()
            else self.guest.run(check.command, seconds, key=key, as_shown=True)
        )
        result = recorded(key.id, ToolResult.of(run))
        if result.status in ("timeout", "cancelled") and self._is_over():
            return None
        output = result_text(result, OUTPUT_CHARACTERS)
        return Checked(
            command=check.command, passed=result.status == "ok", exit_code=result.exit_code, output=output
        )
