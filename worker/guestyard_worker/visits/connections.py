"""Serves terminals, ports and the screen: joins each line from the API to its target in the guest."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import NoReturn

import structlog

from guestyard.common.relay import relay
from guestyard.common.tasks import cancel_all
from guestyard.store.lines import JOB_IS_OVER, Line, Wish, open_line
from guestyard.types.connections import Closed, Open, PortTarget, Target, TerminalTarget
from guestyard.types.errors import (
    ConflictError,
    ForbiddenError,
    GuestyardError,
    LeaseLostError,
    StoreUnavailableError,
)
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.relays import GuestRelay
from guestyard_vmpool.providers.interface import GuestLostError, ProviderError
from guestyard_vmpool.screen.viewer import Viewing
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.presence import Presence

log = structlog.get_logger()

OPEN_SECONDS = 150
_STATUSES = {ForbiddenError: 403, ConflictError: 409, ProviderError: 409}
_LET_GO = Closed.because(503, "The job's worker has let go of it. Connect again.")


async def serve_connections(work: Work, presence: Presence, /) -> NoReturn:
    attempt, joined = work.journal.attempt, dict[str, asyncio.Task[None]]()
    failure: asyncio.Future[NoReturn] = asyncio.get_running_loop().create_future()

    def forget(name: str, task: asyncio.Task[None]) -> None:
        del joined[name]
        if not (task.cancelled() or failure.done()) and (error := task.exception()):
            failure.set_exception(error)

    def join(name: str) -> None:
        if name not in joined:
            joined[name] = asyncio.create_task(_join(work, presence, name))
            joined[name].add_done_callback(partial(forget, name))

    attempt.on_nudge["line"] = join
    try:
        await failure
    finally:
        del attempt.on_nudge["line"]
        await cancel_all(joined.values())


async def _join(work: Work, presence: Presence, name: str) -> None:
    """Raises only what concerns the whole attempt."""
    try:
        async with open_line(work.services.store.backend) as line:
            closed = _LET_GO
            try:
                await line.greet(name)
                if wish := await line.greeting:
                    closed = await _serve(work, presence, line, Wish.model_validate_json(wish))
            except GuestLostError as error:
                closed = Closed.because(502, f"The guest was lost: {error}")
                raise
            finally:
                closed = JOB_IS_OVER if closed is _LET_GO and presence.is_ending else closed
                await line.close(Closed.model_validate(work.guest.masks.hide(closed.model_dump())))
    except (GuestLostError, LeaseLostError):
        raise
    except StoreUnavailableError:
        # The API asks again.
        pass
    except Exception:
        log.exception("connection_crashed")


async def _serve(work: Work, presence: Presence, line: Line, wish: Wish) -> Closed:
    slots = work.services.connections
    if refusal := slots.refusal(work.job.id, wish.by):
        return refusal
    stepped_in = partial(presence.stepped_in, wish.target.type, wish.by)
    try:
        async with AsyncExitStack() as stack:
            stack.enter_context(slots.one(work.job.id, wish.by))
            stack.enter_context(presence.visit())
            async with asyncio.timeout(OPEN_SECONDS):
                side = await stack.enter_async_context(_opening(work.guest, wish.target, stepped_in))
                first = await side.receive()
            if not isinstance(first, Open):
                return (
                    first if isinstance(first, Closed) else Closed.because(502, "The guest makes no sense.")
                )
            if not isinstance(side, Viewing):
                await stepped_in()
            await line.send(first)
            closed = await relay(line, side, slots.settings.idle_seconds)
            if not closed.status:
                await side.finish()
            return closed
    except (GuestLostError, LeaseLostError):
        raise
    except BrokenPipeError:
        return _LET_GO
    except TimeoutError:
        return Closed.because(504, f"The guest did not answer in {OPEN_SECONDS} s.")
    except GuestyardError as error:
        return Closed.because(_STATUSES.get(type(error), 502), str(error))


def _opening(
    guest: Guest, target: Target, on_screen_taken: Callable[[], Awaitable[None]]
) -> AbstractAsyncContextManager[GuestRelay | Viewing]:
    if isinstance(target, PortTarget):
        return guest.connect(target.port)
    if isinstance(target, TerminalTarget):
        return guest.terminal(target.rows, target.columns, target.term)
    return guest.screen.for_viewer(on_screen_taken)
