"""The clients' methods that reach into a job's guest: its ports, a terminal and its screen."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from anyio.from_thread import BlockingPortal

from guestyard.client.connection import Connection
from guestyard.client.guest_connections import GuestConnection, open_connection
from guestyard.client.listeners import Listener, OnError, listen, serve_port, serve_viewer
from guestyard.types.connections import DEFAULT_TERM
from guestyard.types.errors import ApiError, SetupError

T = TypeVar("T")
_UPGRADE_REQUIRED = 426


def _path(job_id: str, rest: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}/{rest}"


class LookingIn:
    _api: Connection

    def connect(self, job_id: str, port: int) -> AbstractAsyncContextManager[GuestConnection]:
        """One TCP connection to a port on the guest's loopback."""
        return open_connection(self._api, _path(job_id, f"ports/{port}"))

    def shell(
        self, job_id: str, *, rows: int = 24, columns: int = 80, term: str = DEFAULT_TERM
    ) -> AbstractAsyncContextManager[GuestConnection]:
        """A shell on a terminal, in the project folder. What it prints comes from the guest, unfiltered."""
        return open_connection(self._api, _path(job_id, "terminal"), rows=rows, columns=columns, term=term)

    @asynccontextmanager
    async def forward(
        self, job_id: str, port: int, *, local_port: int = 0, on_error: OnError | None = None
    ) -> AsyncIterator[Listener]:
        """A port of the guest on this machine's loopback. `on_error` hears why a connection has failed."""
        if local_port == self._api.loopback_port:
            # macOS and Windows would let us listen there, if the API listens on every address.
            raise SetupError(
                f"Port {local_port} of this machine is the API's, and a guest's page must not be shown at "
                "the console's address. Choose another local port, or 0 for any."
            )
        try:
            await self._api.request("GET", _path(job_id, f"ports/{port}"))
        except ApiError as error:
            # Any other answer means that no connection would be let in.
            if error.status != _UPGRADE_REQUIRED:
                raise
        async with listen(local_port, serve_port, partial(self.connect, job_id, port), on_error) as listener:
            yield listener

    @asynccontextmanager
    async def screen(
        self, job_id: str, *, local_port: int = 0, on_error: OnError | None = None
    ) -> AsyncIterator[Listener]:
        """The guest's screen on this machine's loopback, for a VNC viewer."""
        connect = partial(open_connection, self._api, _path(job_id, "screen"))
        # Only to fail now if there is none. The screen is not taken until a viewer speaks.
        async with connect():
            pass
        async with listen(local_port, serve_viewer, connect, on_error) as listener:
            yield listener


class BlockingConnection:
    """Has the methods of `GuestConnection`."""

    def __init__(self, client: "BlockingLookingIn", connection: GuestConnection) -> None:
        self._client, self._connection = client, connection

    def send(self, data: bytes) -> None:
        self._client._run(lambda: self._connection.send(data))

    def end(self) -> None:
        self._client._run(self._connection.end)

    def resize(self, rows: int, columns: int) -> None:
        self._client._run(lambda: self._connection.resize(rows, columns))

    def receive(self) -> bytes:
        return self._client._run(self._connection.receive)

    def wait(self) -> int | None:
        return self._client._run(self._connection.wait)


class BlockingLookingIn:
    _client: LookingIn
    _portal: BlockingPortal

    def connect(self, job_id: str, port: int) -> AbstractContextManager[BlockingConnection]:
        return self._blocking(self._client.connect(job_id, port))

    def shell(
        self, job_id: str, *, rows: int = 24, columns: int = 80, term: str = DEFAULT_TERM
    ) -> AbstractContextManager[BlockingConnection]:
        return self._blocking(self._client.shell(job_id, rows=rows, columns=columns, term=term))

    def forward(
        self, job_id: str, port: int, *, local_port: int = 0, on_error: OnError | None = None
    ) -> AbstractContextManager[Listener]:
        listening = self._client.forward(job_id, port, local_port=local_port, on_error=on_error)
        return self._portal.wrap_async_context_manager(listening)

    def screen(
        self, job_id: str, *, local_port: int = 0, on_error: OnError | None = None
    ) -> AbstractContextManager[Listener]:
        listening = self._client.screen(job_id, local_port=local_port, on_error=on_error)
        return self._portal.wrap_async_context_manager(listening)

    @contextmanager
    def _blocking(
        self, opening: AbstractAsyncContextManager[GuestConnection]
    ) -> Iterator[BlockingConnection]:
        with self._portal.wrap_async_context_manager(opening) as connection:
            yield BlockingConnection(self, connection)

    def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        raise NotImplementedError
