"""Streams one reply from a model server. To cancel a call is to close its connection."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import httpx
import structlog
from prometheus_client import Counter, Histogram

from guestyard.http import open_http
from guestyard.settings import ModelSettings
from guestyard.sse import read_sse
from guestyard.text import one_line, storable, without_login
from guestyard.transcript import Reply
from guestyard_worker.model.context import OLLAMA_PAGE, key_headers, served_context
from guestyard_worker.model.errors import (
    ContextOverflowError,
    FaultError,
    ModelError,
    OutageError,
    UnreadableCallError,
    error_in_reply,
    refusal,
)
from guestyard_worker.model.progress import OnStatus, watch
from guestyard_worker.model.stream import Chunk, ReplyBuilder, estimate_tokens, fewest_tokens, surely_exceeds
from guestyard_worker.model.text_calls import Tools

__all__ = ["ContextOverflowError", "ModelClient", "ModelClients", "ModelError"]

log = structlog.get_logger()

MAX_REPLY_BYTES = 64 * 2**20
MAX_FAULTS = 3
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30
SMALLEST_CONTEXT = 512
# How long to leave a server alone that does not tell the size of its context.
UNTOLD_SECONDS = 300
# httpcore goes through all of a pool's connections several times for each request.
JOBS_PER_POOL = 50

_HINT = {
    "role": "user",
    "content": "Your last reply could not be parsed. Send one short tool call in the exact format, or text.",
}

_CALLS = Counter("guestyard_model_calls", "Requests to a model, each retry too.", ["model", "outcome"])
_TOKENS = Counter("guestyard_model_tokens", "Tokens read and written.", ["model", "kind"])
_SECONDS = Histogram(
    "guestyard_model_reply_seconds",
    "The time that a whole reply took.",
    ["model"],
    buckets=(1, 5, 15, 30, 60, 120, 300, 900),
)


@dataclass(frozen=True)
class _Request:
    messages: Sequence[Mapping[str, Any]]
    tools: Tools
    on_status: OnStatus


class ModelClient:
    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        self.settings = settings
        self._http = http
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""
        self._ask_size_at = 0.0

    async def complete(
        self, messages: Sequence[Mapping[str, Any]], tools: Tools, on_status: OnStatus
    ) -> Reply:
        request = _Request(messages, tools, on_status)
        faults, pause, give_up_at = 0, FIRST_PAUSE_SECONDS, None
        while True:
            try:
                return await self._counted(request)
            except (FaultError, OutageError) as error:
                give_up_at = give_up_at or time.monotonic() + self.settings.retry_seconds
                faults += isinstance(error, FaultError)
                left = give_up_at - time.monotonic()
                asked = max(error.retry_after, 0) if isinstance(error, OutageError) else 0
                if faults == MAX_FAULTS or left <= asked:
                    raise
                if isinstance(error, UnreadableCallError):
                    # Unchanged, the request would get the same reply.
                    request = replace(request, messages=[*messages, _HINT])
                log.warning("model_retry", error=str(error))
                await on_status(one_line(f"Trying the model again. {error}", 200))
                await asyncio.sleep(min(asked + pause * random.uniform(0.5, 1), left))
                pause = min(pause * 2, MAX_PAUSE_SECONDS)

    async def _counted(self, request: _Request) -> Reply:
        name, started, body = self.settings.name, time.monotonic(), self._body(request)
        try:
            builder = await self._send(body, request.on_status)
            await self._refuse_truncated(builder.prompt_tokens, body, request.on_status)
        except ModelError:
            _CALLS.labels(name, "error").inc()
            raise
        reply = builder.build(estimate_tokens(body), request.tools)
        _CALLS.labels(name, "ok").inc()
        _SECONDS.labels(name).observe(time.monotonic() - started)
        _TOKENS.labels(name, "prompt").inc(reply.usage.prompt_tokens)
        _TOKENS.labels(name, "completion").inc(reply.usage.completion_tokens)
        return reply

    def _body(self, request: _Request) -> bytes:
        fields = {
            "model": self.settings.name,
            "messages": request.messages,
            "tools": request.tools or None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": self.settings.temperature,
            "max_tokens": self.settings.max_tokens,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        return json.dumps(given, ensure_ascii=False).encode()

    async def _refuse_truncated(self, read: int | None, body: bytes, on_status: OnStatus) -> None:
        """A low count alone proves nothing: some servers count only the tokens that were not cached."""
        if not read:
            return
        is_round = read >= SMALLEST_CONTEXT and read.bit_count() == 1
        if not (is_round or surely_exceeds(body, max(read, SMALLEST_CONTEXT))):
            return
        sent = fewest_tokens(body)
        if size := await self._told_size():
            truncated = read == size or sent > size
        else:
            # A cache would hold more the second time. A full context gives the same count again.
            size = read
            truncated = is_round and sent > read and (await self._send(body, on_status)).prompt_tokens == read
        if truncated:
            raise ContextOverflowError(
                f"The model server silently cut the request to fit its context of {size} tokens. "
                f"Raise that (OLLAMA_CONTEXT_LENGTH), or set context_tokens = {size}.",
                size,
            )

    async def _told_size(self) -> int | None:
        if time.monotonic() < self._ask_size_at:
            return None
        # Only Ollama's: the other servers that tell their size refuse a request that exceeds it.
        size = await served_context(self.settings, self._http, [OLLAMA_PAGE])
        self._ask_size_at = 0 if size else time.monotonic() + UNTOLD_SECONDS
        return size

    async def _send(self, body: bytes, on_status: OnStatus) -> ReplyBuilder:
        builder = ReplyBuilder()
        await watch(self._post(body, builder), builder, self.settings.silence_seconds, on_status)
        return builder

    async def _post(self, body: bytes, builder: ReplyBuilder) -> None:
        url = f"{self.settings.base_url}/chat/completions"
        headers = {"Content-Type": "application/json"} | key_headers(self.settings)
        timeout = httpx.Timeout(None, connect=10)
        try:
            async with self._http.stream(
                "POST", url, content=body, headers=headers, timeout=timeout
            ) as response:
                if not response.is_success:
                    start = (await anext(response.aiter_bytes(8192), b"")).decode(errors="replace")
                    wait = response.headers.get("Retry-After", "")
                    raise refusal(response.status_code, start, wait, self._quote)
                await self._read(response, builder)
        except httpx.RequestError as error:
            why = self._quote(str(error) or type(error).__name__)
            # Owners and holders of a link read the error, so only the log has the address.
            log.warning("model_unreachable", model=self.settings.name, url=without_login(url), error=why)
            why = why.replace(httpx.URL(url).host, "[host]")
            raise OutageError(f"Cannot reach the model {self.settings.name}: {why}") from None

    async def _read(self, response: httpx.Response, builder: ReplyBuilder) -> None:
        # Some servers ignore `stream`.
        if "json" in response.headers.get("Content-Type", ""):
            builder.add(self._parse(b"".join([part async for part in _bounded(response)])))
            return
        async for data in read_sse(_bounded(response)):
            if data not in (b"[DONE]", b""):
                builder.add(self._parse(data))
        if builder.finish_reason in (None, "error"):
            raise FaultError("The model's reply broke off before its end.")

    def _parse(self, data: bytes) -> Chunk:
        text = data.decode(errors="replace")
        try:
            chunk = Chunk.model_validate(json.loads(text))
        except (ValueError, RecursionError):
            raise FaultError(
                f"The model server sent something that is no reply: {self._quote(text)}"
            ) from None
        if chunk.error:
            raise error_in_reply(chunk.error, self._quote)
        return chunk

    def _quote(self, text: str) -> str:
        # Servers repeat a wrong key in their error.
        return one_line(storable(text.replace(self._key, "[key]") if self._key else text), 500)


async def _bounded(response: httpx.Response) -> AsyncIterator[bytes]:
    total = 0
    async for part in response.aiter_bytes():
        total += len(part)
        if total > MAX_REPLY_BYTES:
            raise ModelError(f"The model's reply passed {MAX_REPLY_BYTES >> 20} MiB.")
        yield part
    # Ends a last event that the server left open.
    yield b"\n\n"


class ModelClients:
    """The configured models, over connection pools chosen at random."""

    def __init__(self, models: Mapping[str, ModelSettings], max_jobs: int) -> None:
        self._pools = [open_http() for _ in range(0, max_jobs, JOBS_PER_POOL)]
        self._clients = {
            name: [ModelClient(settings, http) for http in self._pools] for name, settings in models.items()
        }

    def get(self, name: str | None) -> ModelClient:
        if name is None or name not in self._clients:
            raise ModelError(f"The worker's settings have no [models.{name}].")
        return random.choice(self._clients[name])

    async def close(self) -> None:
        for http in self._pools:
            await http.aclose()
