"""What runs before a job's own work, and outside its steps: the clone of its source, then its `setup`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from guestyard.types.jobs import Outcome, Reason
from guestyard.types.network import NetworkUse, rule_in_words
from guestyard.types.text import one_line
from guestyard.types.transcript import Resumed, SetupCall, SetupResult, Transcript
from guestyard_vmpool.guest import CallKey, Guest
from guestyard_worker.saves.cloning import Clone
from guestyard_worker.saves.project_folder import ProjectFolder, RestoreError
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.handlers import OutputRelay, recorded
from guestyard_worker.steps.network import with_refusals
from guestyard_worker.steps.reports import REPORT_CHARACTERS, result_text
from guestyard_worker.tools.guest_tool import ToolResult


@dataclass(frozen=True)
class _Command:
    shown: str
    script: str
    # What the report says if it fails.
    failure: str
    variables: Mapping[str, str] = field(default_factory=dict)


def _last_try(transcript: Transcript, number: int) -> tuple[SetupCall | None, SetupResult | None]:
    """A command that failed runs again if a message has sent the kept job back to work since."""
    call = next((each for each in reversed(transcript.every(SetupCall)) if each.number == number), None)
    result = next(
        (each for each in transcript.every(SetupResult) if call and each.call_id == call.call_id), None
    )
    resumed, position = transcript.last(Resumed), transcript.entries.index
    if result and result.status != "ok" and resumed and position(resumed) > position(result):
        return None, None
    return call, result


@dataclass(frozen=True)
class Setup:
    guest: Guest
    folder: ProjectFolder
    budget: Budget

    async def run(self) -> Outcome | None:
        """Goes on from the transcript, so each command runs once. Returns the job's ending if one fails."""
        if self.folder.awaits_clone and (ending := await self._clone()):
            return ending
        commands = self.budget.journal.attempt.spec.setup
        for number, command in enumerate(commands, 1):
            failure = f"Setup command {number} of {len(commands)} failed."
            if ending := await self._run(number, _Command(command, command, failure)):
                return ending
        return None

    async def _clone(self) -> Outcome | None:
        clone = Clone.of(self.budget.journal.attempt.spec)
        failure = f"The repository could not be cloned. {clone.advice}"
        if self.guest.network != "internet":
            failure += f" The guest can reach {rule_in_words(self.guest.network)}."
        command = _Command(clone.shown, clone.script(self.guest.image.os), failure, clone.variables)
        if ending := await self._run(0, command):
            return ending
        try:
            await self.folder.start_from_clone()
        except RestoreError as error:
            return Outcome.failed(Reason.SETUP_FAILED, str(error))
        return None

    async def _run(self, number: int, command: _Command) -> Outcome | None:
        journal, budget = self.budget.journal, self.budget
        call, result = _last_try(journal.transcript, number)
        if call is None:
            if reason := budget.interruption():
                return Outcome.failed(reason, f"{budget.describe(reason)} Its setup had not ended.")
            key = await self.guest.new_key()
            call = SetupCall(call_id=key.id, number=number, command=command.shown, generation=key.generation)
            await journal.add(call, status=one_line(f"Setting up: {command.shown}", 160))
        if result is None:
            result = await self._finish(call, command)
            await journal.add(result)
        if result.status == "ok":
            return None
        cut = Reason.TIME_LIMIT if result.status == "timeout" else None
        cut = cut or (budget.interruption() if result.status == "cancelled" else None)
        why = f"{budget.describe(cut)} Its setup had not ended." if cut else command.failure
        report = f"{why}\n\n{one_line(f'$ {command.shown}', 400)}\n{result_text(result, REPORT_CHARACTERS)}"
        outcome = Outcome.failed(cut or Reason.SETUP_FAILED, report)
        return outcome.model_copy(update={"exit_code": result.exit_code})

    async def _finish(self, call: SetupCall, command: _Command) -> SetupResult:
        key, guest, budget = CallKey(call.call_id, call.generation), self.guest, self.budget
        usual = guest.variables
        guest.variables = {**usual, **command.variables}
        try:
            if budget.interruption():
                run = await guest.cancel(key)
            else:
                relay = OutputRelay(budget.journal, call.call_id)
                run = await guest.run(
                    command.script, budget.working_seconds(), key=key, as_shown=True, on_output=relay
                )
        finally:
            guest.variables = usual
        if (result := ToolResult.of(run)).status != "ok":
            result = await with_refusals(result, guest, NetworkUse())
        return SetupResult(**recorded(call.call_id, result).model_dump(exclude={"type"}))
