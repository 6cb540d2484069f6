"""A model server that costs next to nothing. The tests' has a thread for each call, and keeps them all."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from tests.rig.model_server import Raw

_TOKENS = b'"prompt_tokens": %d'
# With none, the worker would send an extra request to rule out Ollama behind a gateway.
_FINGERPRINT = b'"system_fingerprint": "bench", '
_HEAD = b"HTTP/1.1 %d \r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"


@asynccontextmanager
async def model_server(reply_to: Callable[[bytes], Awaitable[Raw]]) -> AsyncIterator[str]:
    """Gives its URL. It counts four bytes of a request as a token."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?i)content-length: (\d+)", head)
                request = await reader.readexactly(int(length[1])) if length else b""
                reply = await reply_to(request) if request else Raw(b"", 404)
                body = reply.body.replace(_TOKENS % 100, _TOKENS % (len(request) // 4))
                body = body.replace(b'"usage"', _FINGERPRINT + b'"usage"')
                writer.write(_HEAD % (reply.status, len(body)) + body)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    finally:
        server.close()


def roomy_models(url: str) -> dict[str, object]:
    """With room for every step, since compaction would shorten the requests and lose a script's place."""
    return {"default": {"base_url": url, "name": "scripted", "context_tokens": 10**6}}
