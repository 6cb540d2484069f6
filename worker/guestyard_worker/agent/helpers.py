"""`delegate`: a second, unattended loop in the same guest, which may do less than its parent."""

import dataclasses
from contextlib import AbstractAsyncContextManager
from typing import Annotated

from pydantic import Field

from guestyard.jobs import Outcome, Reason, State
from guestyard.requests import MAX_TEXT
from guestyard.transcript import Call, CallStatus, Prompt, Result
from guestyard_worker.agent.budget import Budget
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.loop import run_loop
from guestyard_worker.agent.model_calls import off_the_clock
from guestyard_worker.agent.model_driver import ModelDriver
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.reports import stopped_early
from guestyard_worker.agent.tool import Bench, Ending, Filled, NotRunError, Risk, Tool, resolve
from guestyard_worker.agent.toolbox import run_call


class Delegate(Tool):
    name = "delegate"
    description = (
        "Have a helper with a fresh context look into a self-contained task. It only reads, unless write."
    )
    risk = "delegate"

    task: Annotated[Filled, Field(max_length=MAX_TEXT)]
    context: Annotated[str, Field(max_length=MAX_TEXT)] = ""
    write: bool = False

    def deadline(self, bench: Bench, call: Call) -> None:
        """The helper's budget holds it to the job's clock, which stops while it waits for the model."""

    async def perform(self, bench: Bench, call: Call) -> Ending:
        helper = self._bench(bench, call)
        has_begun = bool(helper.journal.transcript.entries)
        if not has_begun and _helpers_started(bench) >= bench.settings.helpers_per_job:
            raise NotRunError(
                f"A job has at most {bench.settings.helpers_per_job} helpers. Do this yourself."
            )

        def waiting() -> AbstractAsyncContextManager[None]:
            if not has_begun:
                raise NotRunError("All helpers are busy with other jobs. Do this yourself.")
            return off_the_clock(helper.journal, "Waiting for a free place")

        async with bench.coordination.turn("helpers", bench.settings.helpers, waiting):
            await helper.journal.add(*([] if has_begun else self._opening(helper)), helping=True)
            outcome = await run_loop(helper, ModelDriver(helper))
        assert isinstance(outcome, Outcome), "a helper has no tool that asks"
        if outcome.reason is Reason.COMPLETED:
            await bench.journal.add(helping=_one_was_cut_short(bench))
            return [Result(call_id=call.call_id, status="ok", output=outcome.report)]
        is_partial = outcome.state is State.DONE
        head = "PARTIAL ANSWER: the helper did not finish." if is_partial else "The helper gave no answer."
        status: CallStatus = "timeout" if is_partial and outcome.reason is Reason.TIME_LIMIT else "failed"
        return [Result(call_id=call.call_id, status=status, output=f"{head}\n{outcome.report}")]

    async def stop(self, bench: Bench, call: Call, status: CallStatus) -> Result:
        helper = self._bench(bench, call)
        for open_call, started in helper.journal.transcript.open_calls():
            # Its time is up too, so this only stops the call.
            if started:
                await run_call(helper, open_call, started)
        so_far = stopped_early(Reason.TIME_LIMIT, helper.budget, "The helper did not finish.").report
        return Result(call_id=call.call_id, status=status, output=so_far)

    def _bench(self, parent: Bench, call: Call) -> Bench:
        def risks() -> frozenset[Risk]:
            return parent.risks() & ({"read", "write"} if self.write else {"read"})

        journal = Journal(parent.journal.attempt, parent.journal.whole, call.call_id)
        seconds = round(
            min(parent.settings.helper_seconds, (call.seconds_left - parent.budget.reserve()) / 2), 1
        )
        budget = Budget(journal, seconds, parent.settings.helper_steps, ends_at=call.seconds_left - seconds)
        tools = resolve(parent.tools.values(), risks())
        return dataclasses.replace(parent, journal=journal, budget=budget, risks=risks, tools=tools)

    def _opening(self, helper: Bench) -> list[Prompt]:
        task = f"{self.task}\n\n{self.context}".strip()
        return [Prompt(role="system", text=prompt_text("helper")), Prompt(role="user", text=task)]


def _one_was_cut_short(bench: Bench) -> bool:
    ended = bench.journal.transcript.finished_calls()
    return any(
        call.name == Delegate.name and result.status in ("failed", "timeout") for call, result in ended
    )


def _helpers_started(bench: Bench) -> int:
    return len({prompt.helper for prompt in bench.journal.whole.every(Prompt) if prompt.helper})
