"""Who is at the other end of a WebSocket, and that socket as one side of a connection to a guest."""

import asyncio
import base64
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import ValidationError
from starlette.requests import Request
from starlette.websockets import WebSocket, WebSocketDisconnect

from guestyard.settings import Settings
from guestyard.types.connections import (
    KEY_PREFIX,
    NOTICES,
    USER_PREFIX,
    Closed,
    End,
    Piece,
    Resize,
    notice_json,
)
from guestyard.types.errors import ForbiddenError, InvalidRequestError
from guestyard_api.web.auth import Caller, identify, with_owner

PARTING_SECONDS = 5
_REASON_BYTES = 120
# A browser cannot set a header on a WebSocket, so it offers these as subprotocols.
_AS_HEADERS = {KEY_PREFIX: (b"authorization", b"Bearer "), USER_PREFIX: (b"x-guestyard-user", b"")}
GONE = Closed.because(499, "The caller has gone.")
_NONSENSE = Closed.because(422, "A text message must be JSON, with the type `end` or `resize`.")


async def caller_of(socket: WebSocket, settings: Settings) -> Caller:
    _check_origin(socket, settings)
    headers = list(socket.scope["headers"])
    for offered in socket.scope["subprotocols"]:
        for prefix, (name, start) in _AS_HEADERS.items():
            if offered.startswith(prefix):
                headers.append((name, start + _decoded(offered.removeprefix(prefix))))
    as_request = {"type": "http", "method": "GET", "headers": headers}
    return await with_owner(await identify(Request({**socket.scope, **as_request})))


def _decoded(text: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        raise InvalidRequestError("Sec-WebSocket-Protocol", "a key or a user must be in base64url") from None


def _check_origin(socket: WebSocket, settings: Settings) -> None:
    """A browser lets any page open a WebSocket to anywhere, and only says whose page it is."""
    host, public = socket.headers.get("Host", ""), urlsplit(settings.public_url or "")
    ours = {f"{scheme}://{host}".lower() for scheme in ("http", "https")}
    ours.add(f"{public.scheme}://{public.netloc}".lower())
    if not all(origin.lower() in ours for origin in socket.headers.getlist("Origin")):
        raise ForbiddenError("Only a page of this service may connect. Behind a proxy, set public_url.")


class CallerSide:
    """Bytes are binary messages, and notices are text."""

    fault: Closed | None = None

    def __init__(self, socket: WebSocket, idle_seconds: float) -> None:
        self._socket, self._idle_seconds = socket, idle_seconds
        self._ahead: asyncio.Task[Piece] | None = None

    async def until_gone(self) -> None:
        """While a connection opens. It can tell only of a caller that has sent nothing before it left."""
        self._ahead = asyncio.create_task(self._next())
        if not isinstance(await asyncio.shield(self._ahead), Closed):
            await asyncio.Future()

    async def receive(self) -> Piece:
        ahead, self._ahead = self._ahead, None
        return await (ahead or self._next())

    async def send(self, piece: Piece) -> None:
        try:
            if isinstance(piece, bytes):
                await self._socket.send_bytes(piece)
            else:
                await self._socket.send_text(notice_json(piece))
        except (WebSocketDisconnect, RuntimeError):
            raise BrokenPipeError from None

    async def close(self, closed: Closed) -> None:
        if self._ahead:
            self._ahead.cancel()
        reason = (closed.detail or "").encode()[:_REASON_BYTES].decode(errors="ignore")
        with suppress(BrokenPipeError, WebSocketDisconnect, RuntimeError, TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS if closed.status else self._idle_seconds):
                await self.send(closed)
                await self._socket.close(4000 + closed.status if closed.status else 1000, reason)

    async def _next(self) -> Piece:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            return Closed() if message["code"] in (1000, 1001) else GONE
        if message.get("text") is None:
            return bytes(message["bytes"])
        with suppress(ValidationError):
            if isinstance(notice := NOTICES.validate_json(message["text"]), End | Resize):
                return notice
        return _NONSENSE
