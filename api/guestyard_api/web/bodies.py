"""Reads JSON bodies: after the key is checked, within a size limit, and whatever their Content-Type says."""

import codecs
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, empty_send
from starlette.types import Message, Receive, Scope, Send

from guestyard_api.web.auth import identify

MAX_BODY_BYTES = 2**20


async def _read(request: Request, most: int) -> bytes:
    """Only the reading is wrapped. Around a whole route, the limit would answer in plain text, even a 401."""
    body = b""

    async def read(scope: Scope, receive: Receive, _send: Send) -> None:
        nonlocal body
        try:
            body = await Request(scope, receive).body()
        except HTTPException:
            raise HTTPException(413, f"The body is over {most >> 20} MiB. Send a smaller one.") from None
        except ClientDisconnect:
            raise HTTPException(400, "The body broke off.") from None

    await RequestBodyLimitMiddleware(read, most)(request.scope, request.receive, empty_send)
    return body.removeprefix(codecs.BOM_UTF8)


def _check(body: bytes) -> None:
    try:
        # Unlike the json module, this refuses lone surrogates, NaN and deep nesting.
        value = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        hint = " (a lone surrogate?)" if "hex escape" in str(error) else ""
        raise HTTPException(400, f"The body is not valid UTF-8 JSON: {error}{hint}.") from None
    if not isinstance(value, dict):
        raise HTTPException(422, "The body must be a JSON object.")


def _with_body(request: Request, body: bytes) -> Request:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    request.scope["headers"] = [*others, (b"content-type", b"application/json")]
    return Request(request.scope, receive)


class JsonRoute(APIRoute):
    max_body_bytes = MAX_BODY_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            await identify(request)
            body = await _read(request, self.max_body_bytes) or b"{}"
            _check(body)
            return await handle(_with_body(request, body))

        return checked if self.body_field else handle
