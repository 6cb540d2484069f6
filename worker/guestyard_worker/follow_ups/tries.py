"""One try at a follow-up of any kind, and when the next is due."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog

from guestyard.store.follow_ups import TRY_SECONDS, FollowUp, FollowUpStore, Kind
from guestyard.types.errors import GuestyardError, LeaseLostError

log = structlog.get_logger()

LONGEST_PAUSE_SECONDS = 600


class HopelessError(GuestyardError):
    """No later try would fare better."""


@dataclass(frozen=True)
class Done:
    url: str | None = None
    note: str | None = None


Handler = Callable[[FollowUp], Awaitable[Done]]


def pause_after(tries: int) -> float:
    """About 1, 2, 4... seconds. Spread, so that what failed together does not come back together."""
    return float(min(2 ** min(tries - 1, 30), LONGEST_PAUSE_SECONDS)) * random.uniform(0.75, 1)


def _cause(error: Exception) -> str:
    if isinstance(error, GuestyardError):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"It took more than {TRY_SECONDS} seconds."
    # A foreign error's text may hold anything, so only the log gets it.
    log.exception("follow_up_crashed")
    return f"{type(error).__name__}. See the worker's log."


class Tries:
    def __init__(self, store: FollowUpStore, handlers: Mapping[Kind, Handler]) -> None:
        self._store = store
        self._handlers = handlers

    async def run(self, follow_up: FollowUp) -> None:
        structlog.contextvars.bind_contextvars(job=follow_up.job, lane=follow_up.lane, tries=follow_up.tries)
        with suppress(LeaseLostError):
            await self._run_and_report(follow_up)

    async def _run_and_report(self, follow_up: FollowUp) -> None:
        try:
            async with asyncio.timeout(TRY_SECONDS):
                done = await self._handlers[follow_up.kind](follow_up)
        except LeaseLostError:
            raise
        except Exception as error:
            cause = _cause(error)
            result = await self._store.end(
                follow_up,
                "failed" if isinstance(error, HopelessError) else "retried",
                note=cause,
                seconds=pause_after(follow_up.tries),
            )
            log.warning(f"follow_up_{result}", error=cause)
        else:
            await self._store.end(follow_up, "done", note=done.note, url=done.url)
            log.info("follow_up_done")
