"""Streams one reply from a model server. To cancel a call is to close its connection."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

import httpx
import structlog
from prometheus_client import Counter, Histogram

from guestyard.errors import GuestyardError
from guestyard.http import open_http
from guestyard.settings import ModelSettings
from guestyard.sse import read_sse
from guestyard.text import one_line, storable, without_login
from guestyard.transcript import Reply
from guestyard_worker.model.stream import Chunk, ReplyBuilder, estimate_tokens

log = structlog.get_logger()

MAX_REPLY_BYTES = 64 * 2**20
MAX_FAULTS = 3
MAX_PAUSE_SECONDS = 30
_OUTAGE_STATUSES = (408, 429, 502, 503, 504, 529)

_CALLS = Counter("guestyard_model_calls", "Requests to a model, each retry too.", ["model", "outcome"])
_TOKENS = Counter("guestyard_model_tokens", "Tokens read and written.", ["model", "kind"])
_SECONDS = Histogram(
    "guestyard_model_reply_seconds",
    "The time that a whole reply took.",
    ["model"],
    buckets=(1, 5, 15, 30, 60, 120, 300, 900),
)


class ModelError(GuestyardError):
    """The model gave no usable reply, and asking again would not help."""


class ContextOverflowError(ModelError):
    """The request did not fit the model's context. A shorter one may."""

    def __init__(self, message: str, context_tokens: int | None = None) -> None:
        super().__init__(message)
        # The server's true size, if it is known.
        self.context_tokens = context_tokens


class _FaultError(ModelError):
    """The server failed on this request. It may not on the next, but often does."""


class _OutageError(ModelError):
    """The server is away or busy."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelClient:
    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        self.settings = settings
        self._http = http
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""

    async def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]],
        on_status: Callable[[str], Awaitable[None]],
    ) -> Reply:
        request: dict[str, object] = {
            "model": self.settings.name,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if tools:
            request["tools"] = tools
        if self.settings.temperature is not None:
            request["temperature"] = self.settings.temperature
        body = json.dumps(request, ensure_ascii=False).encode()
        faults, pause, give_up_at = 0, 0.5, None
        while True:
            try:
                return await self._counted_request(body)
            except (_FaultError, _OutageError) as error:
                give_up_at = give_up_at or time.monotonic() + self.settings.retry_seconds
                faults += isinstance(error, _FaultError)
                left = give_up_at - time.monotonic()
                if faults == MAX_FAULTS or left <= 0:
                    raise
                log.warning("model_retry", error=str(error))
                await on_status(one_line(f"Trying the model again. {error}", 200))
                asked = error.retry_after if isinstance(error, _OutageError) else 0
                await asyncio.sleep(min(max(asked, pause * random.uniform(0.5, 1)), left))
                pause = min(pause * 2, MAX_PAUSE_SECONDS)

    async def _counted_request(self, body: bytes) -> Reply:
        name, started = self.settings.name, time.monotonic()
        try:
            reply = await self._request(body)
        except ModelError:
            _CALLS.labels(name, "error").inc()
            raise
        _CALLS.labels(name, "ok").inc()
        _SECONDS.labels(name).observe(time.monotonic() - started)
        _TOKENS.labels(name, "prompt").inc(reply.usage.prompt_tokens)
        _TOKENS.labels(name, "completion").inc(reply.usage.completion_tokens)
        return reply

    async def _request(self, body: bytes) -> Reply:
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        url = f"{self.settings.base_url}/chat/completions"
        timeout = httpx.Timeout(self.settings.silence_seconds, connect=10)
        try:
            async with self._http.stream(
                "POST", url, content=body, headers=headers, timeout=timeout
            ) as response:
                if not response.is_success:
                    raise await self._refusal(response)
                return (await self._read(response)).build(estimate_tokens(body))
        except httpx.ReadTimeout:
            raise _FaultError(f"The model was silent for {self.settings.silence_seconds:g} s.") from None
        except httpx.RequestError as error:
            why = self._quote(str(error) or type(error).__name__)
            raise _OutageError(f"Cannot reach the model at {without_login(url)}: {why}") from None

    async def _read(self, response: httpx.Response) -> ReplyBuilder:
        builder = ReplyBuilder()
        # Some servers ignore `stream`.
        if "json" in response.headers.get("Content-Type", ""):
            builder.add(self._parse(b"".join([part async for part in _bounded(response)])))
            return builder
        async for data in read_sse(_bounded(response)):
            if data not in (b"[DONE]", b""):
                builder.add(self._parse(data))
        if builder.finish_reason in (None, "error"):
            raise _FaultError("The model's reply broke off before its end.")
        return builder

    def _parse(self, data: bytes) -> Chunk:
        text = data.decode(errors="replace")
        try:
            chunk = Chunk.model_validate(json.loads(text))
        except (ValueError, RecursionError):
            raise _FaultError(
                f"The model server sent something that is no reply: {self._quote(text)}"
            ) from None
        if chunk.error:
            raise _FaultError(f"The model server reported an error: {self._quote(_error_text(text))}")
        return chunk

    async def _refusal(self, response: httpx.Response) -> ModelError:
        start = await anext(response.aiter_bytes(8192), b"")
        status = response.status_code
        message = (
            f"The model server answered {status}: {self._quote(_error_text(start.decode(errors='replace')))}"
        )
        if status in _OUTAGE_STATUSES:
            wait = response.headers.get("Retry-After", "")
            return _OutageError(message, float(wait) if wait.isdecimal() else 0)
        if status == httpx.codes.NOT_FOUND:
            message += (
                " (Check the model's name, and that base_url ends as the server expects, often in /v1.)"
            )
        return _FaultError(message) if response.is_server_error else ModelError(message)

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


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError, RecursionError):
        return body


class ModelClients:
    """The configured models, over one connection pool."""

    def __init__(self, models: Mapping[str, ModelSettings]) -> None:
        self._http = open_http()
        self._clients = {name: ModelClient(settings, self._http) for name, settings in models.items()}

    def get(self, name: str | None) -> ModelClient:
        if name is None or name not in self._clients:
            raise ModelError(f"The worker's settings have no [models.{name}].")
        return self._clients[name]

    async def close(self) -> None:
        await self._http.aclose()
