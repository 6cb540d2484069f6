"""Reads and discards the rest of a refused request's body, so that the client gets to see the refusal.

Closing a socket with unread data resets the connection. Many clients read nothing until they have sent
everything, so they would report the reset in place of the 413.
"""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

SILENCE_SECONDS = 10


class DiscardUnreadBody:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_more, is_refused = True, False

        async def read() -> Message:
            nonlocal has_more
            message = await receive()
            has_more = message.get("more_body", False)
            return message

        async def write(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start":
                is_refused = message["status"] >= 400
            elif is_refused and has_more and not message.get("more_body"):
                # The whole refusal goes out first, so a client that reads while it sends can stop early.
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    while has_more:
                        async with asyncio.timeout(SILENCE_SECONDS):
                            await read()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, read, write)
