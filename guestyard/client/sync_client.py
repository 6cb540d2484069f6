"""The synchronous client: the asynchronous one, driven on a thread of its own."""

import asyncio
import functools
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from anyio.from_thread import start_blocking_portal

from guestyard.client.async_client import AsyncClient
from guestyard.client.guest import AsyncGuest
from guestyard.client.looking_in import BlockingLookingIn
from guestyard.client.manual_jobs import PARTING_SECONDS
from guestyard.client.sync_guest import Guest
from guestyard.types.jobs import Event

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(lambda: method(self._client, *args, **kwargs))

    return call


class Client(BlockingLookingIn):
    """Has the arguments and methods of `AsyncClient`."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        user: str | None = None,
        retry_seconds: float = 120,
    ) -> None:
        self._client: AsyncClient = AsyncClient(url, key, user=user, retry_seconds=retry_seconds)
        stack = ExitStack()
        self._portal = stack.enter_context(start_blocking_portal())
        stack.callback(self._portal.call, self._client.close)
        self._close = weakref.finalize(self, stack.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    submit = _blocking(AsyncClient.submit)
    replay = _blocking(AsyncClient.replay)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    jobs = _blocking(AsyncClient.jobs)
    cancel = _blocking(AsyncClient.cancel)
    answer = _blocking(AsyncClient.answer)
    typing = _blocking(AsyncClient.typing)
    tell = _blocking(AsyncClient.tell)
    finish = _blocking(AsyncClient.finish)
    hold = _blocking(AsyncClient.hold)
    release = _blocking(AsyncClient.release)
    transcript = _blocking(AsyncClient.transcript)
    save_agent = _blocking(AsyncClient.save_agent)
    agent = _blocking(AsyncClient.agent)
    agents = _blocking(AsyncClient.agents)
    delete_agent = _blocking(AsyncClient.delete_agent)
    run_agent = _blocking(AsyncClient.run_agent)
    upload = _blocking(AsyncClient.upload)
    upload_source = _blocking(AsyncClient.upload_source)
    files = _blocking(AsyncClient.files)
    download = _blocking(AsyncClient.download)
    download_zip = _blocking(AsyncClient.download_zip)
    download_all = _blocking(AsyncClient.download_all)
    download_into = _blocking(AsyncClient.download_into)
    diff = _blocking(AsyncClient.diff)
    download_diff = _blocking(AsyncClient.download_diff)
    download_bundle = _blocking(AsyncClient.download_bundle)
    delete = _blocking(AsyncClient.delete)
    usage = _blocking(AsyncClient.usage)
    forget = _blocking(AsyncClient.forget)
    projects = _blocking(AsyncClient.projects)
    project_files = _blocking(AsyncClient.project_files)
    download_project_file = _blocking(AsyncClient.download_project_file)
    download_project_zip = _blocking(AsyncClient.download_project_zip)
    download_project_bundle = _blocking(AsyncClient.download_project_bundle)
    delete_project = _blocking(AsyncClient.delete_project)
    delete_project_history = _blocking(AsyncClient.delete_project_history)
    pool = _blocking(AsyncClient.pool)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    drain = _blocking(AsyncClient.drain)
    purge = _blocking(AsyncClient.purge)
    release_slot = _blocking(AsyncClient.release_slot)
    cancel_all = _blocking(AsyncClient.cancel_all)

    @contextmanager
    def guest(self, **options: Any) -> Iterator[Guest]:
        """A manual job for the length of a block, as with `AsyncClient.guest`."""
        entered = futures.Future[AsyncGuest]()
        leaving = futures.Future[None]()

        async def hold() -> None:
            async with self._client.guest(**options) as guest:
                entered.set_result(guest)
                await asyncio.wrap_future(leaving)

        # One task holds the block from start to end, so that Ctrl-C at any moment ends the job.
        with self._started(hold) as holding:
            either: list[futures.Future[Any]] = [entered, holding]
            futures.wait(either, return_when=futures.FIRST_COMPLETED)
            if holding.done():
                holding.result()
            try:
                yield Guest(entered.result(), self._run)
            except Exception:
                leaving.set_result(None)
                # The block's own error is the one to raise.
                futures.wait([holding])
                raise
            leaving.set_result(None)
            holding.result()

    def guest_of(self, job_id: str) -> Guest:
        return Guest(self._client.guest_of(job_id), self._run)

    def events(self, job_id: str, after: int = 0) -> Iterator[Event]:
        """Every retained event once, in order, up to the final state. Reconnects as needed."""
        stream = self._client.events(job_id, after)
        while event := self._run(lambda: anext(stream, None)):
            try:
                yield event
            except GeneratorExit:
                if self._close.alive:
                    self._run(stream.aclose)
                raise

    def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        with self._started(work) as future:
            return future.result()

    @contextmanager
    def _started(self, work: Callable[[], Awaitable[T]]) -> Iterator[futures.Future[T]]:
        """After Ctrl-C the work is cancelled, and gets time to tell the service before the client closes."""
        is_over = threading.Event()

        async def run() -> T:
            try:
                return await work()
            finally:
                is_over.set()

        future = self._portal.start_task_soon(run)
        try:
            yield future
        finally:
            if future.cancel():
                is_over.wait(PARTING_SECONDS)
