"""Calls a job's models: in turn with all other workers, at a price, and on a fallback if one fails."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from tenacity import retry_if_exception_type, stop_after_attempt, wait_random

from guestyard.common.retries import attempts
from guestyard.settings import ModelSettings
from guestyard.store.coordination import Coordination
from guestyard.types.errors import LeaseLostError
from guestyard.types.jobs import Usage
from guestyard.types.text import one_line
from guestyard.types.transcript import Fallback, Reply, Verdict
from guestyard_worker.agent.context import Context
from guestyard_worker.model.body import ToolChoice
from guestyard_worker.model.client import ContextOverflowError, ModelClients, ModelError
from guestyard_worker.model.errors import CrowdedError
from guestyard_worker.model.meter import Meter
from guestyard_worker.steps.journal import Journal

Parts = Sequence[Mapping[str, Any]]

SMALL_MODEL_PARAMETERS = 5 * 10**9
MAX_NON_ANSWERS = 3
# Another worker, or another program, may crowd a request that has waited for its turn.
MAX_CROWDINGS = 5
WAITING = "Waiting for the model"


def _refuse_if_mute(name: str, journal: Journal) -> None:
    recent = journal.transcript.replies()[-MAX_NON_ANSWERS:]
    if sum(each.model == name and not (each.calls or each.is_answer) for each in recent) == MAX_NON_ANSWERS:
        raise ModelError(
            f"The model sent {MAX_NON_ANSWERS} empty or cut replies in a row. Can it call tools?"
        )


@asynccontextmanager
async def off_the_clock(journal: Journal, status: str) -> AsyncIterator[None]:
    """A wait for others costs the job no time. If the wait is cut off, the next attempt starts the clock."""
    await journal.add(status=status, clock="stop")
    yield
    await journal.add(clock="run")


@asynccontextmanager
async def _spending(journal: Journal, meter: Meter) -> AsyncIterator[None]:
    """Records the tokens of a request that is cut off, since its caller never will."""
    try:
        yield
    except (asyncio.CancelledError, LeaseLostError):
        if meter.usage.total_tokens:
            await journal.attempt.add_usage(meter.usage)
        raise


class ModelCalls:
    def __init__(self, clients: ModelClients, coordination: Coordination, journal: Journal) -> None:
        self._clients = clients
        self._coordination = coordination
        self._journal = journal

    def current(self) -> str:
        """The job's model, or the one that has taken over from it."""
        return self._tried()[-1]

    def settings(self, name: str) -> ModelSettings:
        return self._clients.get(name).settings

    async def sized(self, name: str) -> ModelSettings:
        """The settings, with the context that the model really has as `context_tokens`."""
        client = self._clients.get(name)
        last = next((each for each in reversed(self._journal.whole.replies()) if each.model == name), None)
        served = (last.context_tokens if last else None) or await client.served.before_request()
        return client.settings.model_copy(update={"context_tokens": client.settings.usable_context(served)})

    def needs_guidance(self, name: str) -> bool:
        """Call `sized` first, which asks the server."""
        client = self._clients.get(name)
        is_small = 0 < client.served.parameters < SMALL_MODEL_PARAMETERS
        return is_small if client.settings.guided is None else client.settings.guided

    def unpriced(self) -> list[str]:
        """The models that have replied in this job, and whose settings do not even say that they are free."""
        whole = self._journal.whole
        used = {each.model for each in whole.replies()} | {each.reviewer for each in whole.every(Verdict)}
        return [name for name in self._clients.unpriced if name in used]

    def meter(self) -> Meter:
        """For one step or review. The caller records its usage, also when no reply comes."""
        attempt = self._journal.attempt
        return Meter(attempt.job.limits, attempt.usage)

    async def converse(
        self, context: Context, seconds: Callable[[], float], meter: Meter, choice: ToolChoice
    ) -> Reply:
        """The next reply in a conversation. Raises TimeoutError once `seconds` have passed."""
        while True:
            name = self.current()
            try:
                return await self._converse_with(name, context, seconds, meter, choice)
            except ModelError as error:
                fallback = self.settings(name).fallback
                if fallback is None or fallback in self._tried():
                    raise
                meter.check()
                status = one_line(f"Changing to the model {fallback}. {error}", 200)
                await self._journal.add(Fallback(model=fallback, why=str(error)), status=status)

    async def call(
        self,
        name: str,
        journal: Journal,
        messages: Parts,
        tools: Parts,
        seconds: Callable[[], float],
        status: str,
        meter: Meter,
        choice: ToolChoice = "auto",
    ) -> Reply:
        client = self._clients.get(name)

        async def on_crowding(_state: object) -> None:
            self._clients.note_crowding(name)

        is_crowded, stop = retry_if_exception_type(CrowdedError), stop_after_attempt(MAX_CROWDINGS)
        async for attempt in attempts(is_crowded, wait_random(0, 1), stop, on_crowding):
            with attempt:
                async with self._slot(name, journal), _spending(journal, meter):
                    if not journal.has_status(status):
                        await journal.set_status(status)
                    started = time.monotonic()
                    async with asyncio.timeout(seconds()):
                        reply = await client.complete(messages, tools, journal.set_status, meter, choice)
        discarded = Usage(**{kind: amount - getattr(reply.usage, kind) for kind, amount in meter.usage})
        took = round(time.monotonic() - started, 3)
        return reply.model_copy(
            update={"model": name, "usage": meter.usage, "discarded": discarded, "seconds": took}
        )

    async def _converse_with(
        self, name: str, context: Context, seconds: Callable[[], float], meter: Meter, choice: ToolChoice
    ) -> Reply:
        _refuse_if_mute(name, context.journal)
        while True:
            model = await self.sized(name)
            messages, estimate = await context.request(name, model)
            try:
                reply = await self.call(
                    name, context.journal, messages, context.tools, seconds, WAITING, meter, choice
                )
            except ContextOverflowError as error:
                await context.shrink(name, model, error)
            else:
                return reply.model_copy(update={"estimated_tokens": estimate})

    def _slot(self, name: str, journal: Journal) -> AbstractAsyncContextManager[None]:
        if (limit := self._clients.max_concurrent(name)) is None:
            return nullcontext()
        return self._coordination.turn(
            f"model:{name}", limit, lambda: off_the_clock(journal, "Waiting for a turn at the model")
        )

    def _tried(self) -> list[str]:
        chosen = self._journal.attempt.job.model or ""
        return [chosen, *(entry.model for entry in self._journal.whole.every(Fallback))]
