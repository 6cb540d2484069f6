"""`delegate`: a second, unattended loop in the same guest, which may do less than its parent."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from guestyard.settings import AgentSettings
from guestyard.store.coordination import Coordination
from guestyard.types.jobs import Outcome, Reason, State
from guestyard.types.requests import MAX_TEXT
from guestyard.types.transcript import Call, CallStatus, Prompt, Result
from guestyard_worker.agent.loop import Loop
from guestyard_worker.agent.model_calls import ModelCalls, off_the_clock
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.surroundings import look_around, surroundings
from guestyard_worker.steps.handlers import Ending, Handler
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.reports import stopped_early
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.registry import SHELLS
from guestyard_worker.tools.tool import Filled, NotRunError, Risk, Tool, resolve


class Delegate(Tool):
    name = "delegate"
    description = (
        "Have a helper with a fresh context look into a self-contained task. It only reads, unless write."
    )
    risk = "delegate"

    task: Annotated[Filled, Field(max_length=MAX_TEXT)]
    context: Annotated[str, Field(max_length=MAX_TEXT)] = ""
    write: bool = False


class DelegateHandler(Handler[Delegate]):
    # The helper's budget holds it to the job's clock, which stops while it waits for the model.
    needs_deadline = False

    def __init__(
        self,
        parent: Toolbox,
        models: ModelCalls,
        coordination: Coordination,
        settings: AgentSettings,
    ) -> None:
        self._parent = parent
        self._models = models
        self._coordination = coordination
        self._settings = settings

    async def perform(self, tool: Delegate, call: Call, *, resumed: bool) -> Ending:
        helper, journal, settings = self._toolbox(tool, call), self._parent.journal, self._settings
        has_begun = bool(helper.journal.transcript.entries)
        if not has_begun and _helpers_started(journal) >= settings.helpers_per_job:
            raise NotRunError(f"A job has at most {settings.helpers_per_job} helpers. Do this yourself.")

        def waiting() -> AbstractAsyncContextManager[None]:
            if not has_begun:
                raise NotRunError("All helpers are busy with other jobs. Do this yourself.")
            return off_the_clock(helper.journal, "Waiting for a free place")

        async with self._coordination.turn("helpers", settings.helpers, waiting):
            await helper.journal.add(*([] if has_begun else await self._opening(tool, helper)), helping=True)
            outcome = await Loop(helper, self._models, settings.stock_steps).run()
        assert isinstance(outcome, Outcome), "a helper has no tool that asks"
        if outcome.reason is Reason.COMPLETED:
            await journal.add(helping=_one_was_cut_short(journal))
            return [Result(call_id=call.call_id, status="ok", output=outcome.report)]
        is_partial = outcome.state is State.DONE
        head = "PARTIAL ANSWER: the helper did not finish." if is_partial else "The helper gave no answer."
        status: CallStatus = "timeout" if is_partial and outcome.reason is Reason.TIME_LIMIT else "failed"
        return [Result(call_id=call.call_id, status=status, output=f"{head}\n{outcome.report}")]

    async def stop(self, tool: Delegate, call: Call, status: CallStatus) -> Result:
        helper = self._toolbox(tool, call)
        for open_call, started in helper.journal.transcript.open_calls():
            # Its time is up too, so this only stops the call.
            if started:
                await helper.run_call(open_call, started)
        so_far = stopped_early(Reason.TIME_LIMIT, helper.budget, "The helper did not finish.").report
        return Result(call_id=call.call_id, status=status, output=so_far)

    async def _opening(self, tool: Delegate, helper: Toolbox) -> list[Prompt]:
        guidance = SHELLS[helper.guest.image.os].readers.guidance()
        size = (await self._models.sized(self._models.current())).context_tokens
        overview = await look_around(helper.guest, helper.budget)
        return [
            Prompt(role="system", text=prompt_text("helper").format(guidance=guidance)),
            *surroundings(helper.guest, overview, helper.budget, size, []),
            Prompt(role="user", text=f"{tool.task}\n\n{tool.context}".strip()),
        ]

    def _toolbox(self, tool: Delegate, call: Call) -> Toolbox:
        parent, settings = self._parent, self._settings

        def risks() -> frozenset[Risk]:
            return parent.risks() & ({"read", "write"} if tool.write else {"read"})

        seconds = round(min(settings.helper_seconds, (call.seconds_left - parent.budget.reserve()) / 2), 1)
        budget = replace(
            parent.budget,
            journal=Journal(parent.journal.attempt, parent.journal.whole, call.call_id),
            seconds=seconds,
            steps=settings.helper_steps,
            ends_at=call.seconds_left - seconds,
        )
        return replace(parent, budget=budget, risks=risks, tools=resolve(parent.tools.values(), risks()))


def _one_was_cut_short(journal: Journal) -> bool:
    ended = journal.transcript.finished_calls()
    return any(
        call.name == Delegate.name and result.status in ("failed", "timeout") for call, result in ended
    )


def _helpers_started(journal: Journal) -> int:
    return len({prompt.helper for prompt in journal.whole.every(Prompt) if prompt.helper})
