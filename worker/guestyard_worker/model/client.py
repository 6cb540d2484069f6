"""Streams one reply from a model server. To cancel a call is to close its connection."""

import json
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

import httpx
import structlog
from prometheus_client import Counter, Histogram

from guestyard.common.http import open_http
from guestyard.common.sse import read_sse
from guestyard.settings import ModelSettings
from guestyard.types.jobs import Usage
from guestyard.types.text import one_line
from guestyard.types.transcript import Reply
from guestyard_worker.model.body import BodyWriter, ToolChoice
from guestyard_worker.model.chunks import Chunk
from guestyard_worker.model.endpoint import Endpoint
from guestyard_worker.model.errors import (
    ContextOverflowError,
    FaultError,
    ModelError,
    OutageError,
    RefusalError,
    UnreadableCallError,
    error_in_reply,
    refusal,
)
from guestyard_worker.model.meter import BudgetSpentError, Meter, priced
from guestyard_worker.model.probing import Messages
from guestyard_worker.model.progress import OnStatus, watch
from guestyard_worker.model.retries import model_attempts
from guestyard_worker.model.served import ServedContext
from guestyard_worker.model.stream import MAX_REPLY_CHARACTERS, ReplyBuilder
from guestyard_worker.model.text_calls.finding import Tools
from guestyard_worker.model.tokens import estimate_tokens
from guestyard_worker.model.truncation import TruncationCheck
from guestyard_worker.model.turns import NOTE, in_turns

__all__ = ["ContextOverflowError", "ModelClient", "ModelClients", "ModelError"]

log = structlog.get_logger()

# One event may hold a whole reply, and JSON may spend six bytes on a character.
MAX_EVENT_BYTES = 8 * MAX_REPLY_CHARACTERS
# httpcore goes through all of a pool's connections several times for each request.
JOBS_PER_POOL = 50
# How long a model's requests go one at a time, once several have together filled its context.
CROWDED_SECONDS = 900

_HINT = {
    "role": NOTE,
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
    messages: Messages
    tools: Tools
    on_status: OnStatus
    meter: Meter
    max_tokens: int | None
    choice: ToolChoice = "auto"


class ModelClient:
    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        self.settings = settings
        self.served = ServedContext(settings, http)
        self._http = http
        self._endpoint = Endpoint(settings)
        self._writer = BodyWriter(settings)
        self._truncation = TruncationCheck(settings, self.served)

    async def complete(
        self,
        messages: Messages,
        tools: Tools,
        on_status: OnStatus,
        meter: Meter | None = None,
        choice: ToolChoice = "auto",
    ) -> Reply:
        """The reply's `usage` is that of its own request. The meter also gets that of those which failed.

        With the choice `none` the tools stay, which keeps the server's cache, and some servers demand them.
        """
        request = _Request(messages, tools, on_status, meter or Meter(), self.settings.max_tokens)
        if choice != "auto":
            # Some servers ignore the fields for this, and some refuse them.
            with suppress(RefusalError):
                reply = await self._retried(replace(request, choice=choice))
                if choice != "none" or reply.is_answer:
                    return reply
        return await self._retried(replace(request, tools=[]) if choice == "none" else request)

    async def _retried(self, request: _Request) -> Reply:
        messages = request.messages

        async def on_retry(error: BaseException) -> None:
            nonlocal request
            if isinstance(error, UnreadableCallError):
                # Unchanged, the request would get the same reply.
                request = replace(request, messages=in_turns([*messages, _HINT]))
            if isinstance(request.choice, list):
                # The server may have failed on the schema.
                request = replace(request, choice="auto")
            log.warning("model_retry", error=str(error))
            await request.on_status(one_line(f"Trying the model again. {error}", 200))

        async for attempt in model_attempts(self.settings.retry_seconds, on_retry):
            with attempt:
                reply = await self._counted(request)
        return reply

    async def _counted(self, request: _Request) -> Reply:
        name, started = self.settings.name, time.monotonic()

        async def count(messages: Messages) -> int | None:
            request.meter.check()
            probe = replace(request, messages=messages, max_tokens=1)
            return (await self._send_as_taken(probe))[0].prompt_tokens

        request.meter.check()
        try:
            builder, usage, body = await self._send_as_taken(request)
            await self._truncation.refuse_if_cut(
                request.messages, body, builder.prompt_tokens, builder.fingerprint, count
            )
        except (ModelError, BudgetSpentError):
            _CALLS.labels(name, "error").inc()
            raise
        _CALLS.labels(name, "ok").inc()
        _SECONDS.labels(name).observe(time.monotonic() - started)
        facts = {"usage": usage, "context_tokens": self.served.tokens}
        return builder.build(request.tools).model_copy(update=facts)

    def _body(self, request: _Request) -> bytes:
        return self._writer.write(request.messages, request.tools, request.max_tokens, request.choice)

    async def _send_as_taken(self, request: _Request) -> tuple[ReplyBuilder, Usage, bytes]:
        """Sends it again at once if the server refuses a field that it can do without."""
        body = self._body(request)
        while True:
            try:
                return *await self._send(request, body), body
            except RefusalError as error:
                self._writer.learn(str(error))
                refused, body = body, self._body(request)
                if body == refused:
                    raise

    async def _send(self, request: _Request, body: bytes) -> tuple[ReplyBuilder, Usage]:
        builder, usage = ReplyBuilder(), Usage()
        try:
            reading = self._post(body, builder, request.meter)
            await watch(reading, builder, self.settings.silence_seconds, request.on_status)
        finally:
            # Once a model has begun to reply its tokens are spent, however the reply ends.
            if builder.written or builder.prompt_tokens or builder.finish_reason:
                prompt_tokens = builder.prompt_tokens or estimate_tokens(body)
                usage = priced(self.settings, prompt_tokens, builder.completion_tokens)
                request.meter.usage += usage
                _TOKENS.labels(self.settings.name, "prompt").inc(usage.prompt_tokens)
                _TOKENS.labels(self.settings.name, "completion").inc(usage.completion_tokens)
        return builder, usage

    async def _post(self, body: bytes, builder: ReplyBuilder, meter: Meter) -> None:
        url = self._endpoint.url("/chat/completions")
        headers = {"content-type": "application/json"} | self._endpoint.headers
        timeout = httpx.Timeout(None, connect=10)
        try:
            async with self._http.stream(
                "POST", url, content=body, headers=headers, timeout=timeout
            ) as response:
                if not response.is_success:
                    start = (await anext(response.aiter_bytes(8192), b"")).decode(errors="replace")
                    wait = response.headers.get("Retry-After", "")
                    raise refusal(response.status_code, start, wait, self._endpoint.quote)
                await self._read(response, builder, meter)
        except httpx.RequestError as error:
            why = self._endpoint.quote(str(error) or type(error).__name__)
            # Owners and holders of a link read the error, so only the log has the address.
            log.warning("model_unreachable", model=self.settings.name, url=self._endpoint.address, error=why)
            why = why.replace(self._endpoint.host, "[host]")
            raise OutageError(f"Cannot reach the model {self.settings.name}: {why}") from None

    async def _read(self, response: httpx.Response, builder: ReplyBuilder, meter: Meter) -> None:
        # Some servers ignore `stream`.
        is_streamed = "json" not in response.headers.get("Content-Type", "")
        async with aclosing(_events(response, is_streamed)) as events:
            async for data in events:
                written, before = builder.written, builder.completion_tokens
                self._add(data, builder)
                if builder.is_too_large:
                    log.warning("model_reply_too_large", model=self.settings.name)
                    return
                # A reply that ends as it reaches a limit still counts. One that writes on does not.
                if is_streamed and not builder.finish_reason and builder.written > written:
                    meter.check(priced(self.settings, 0, before))
        if builder.was_interrupted:
            reason = self._endpoint.quote(builder.finish_reason or "")
            raise FaultError(f"The model's reply broke off before its end. The server's reason: {reason}.")
        if is_streamed and builder.finish_reason is None:
            # Ollama ends a stream like this when it cannot parse a call, once it has sent any reasoning.
            raise UnreadableCallError("The model's reply broke off before its end.")

    def _add(self, data: bytes, builder: ReplyBuilder) -> None:
        text = data.decode(errors="replace")
        try:
            chunk = Chunk.model_validate(json.loads(text))
            builder.add(chunk)
        except (ValueError, RecursionError):
            raise FaultError(
                f"The model server sent something that is no reply: {self._endpoint.quote(text)}"
            ) from None
        if chunk.error:
            raise error_in_reply(chunk.error, self._endpoint.quote)


async def _events(response: httpx.Response, is_streamed: bool) -> AsyncGenerator[bytes, None]:
    """A reply that is not streamed is one event."""
    pending = 0

    async def parts() -> AsyncIterator[bytes]:
        nonlocal pending
        async for part in response.aiter_bytes():
            if pending > MAX_EVENT_BYTES:
                raise ModelError(f"The model server sent over {MAX_EVENT_BYTES >> 20} MiB in one piece.")
            pending += len(part)
            yield part
        # Ends a last event that the server left open.
        yield b"\n\n"

    if not is_streamed:
        yield b"".join([part async for part in parts()])
        return
    async for data in read_sse(parts()):
        pending = 0
        if data not in (b"[DONE]", b""):
            yield data


class ModelClients:
    """The configured models, over connection pools chosen at random."""

    def __init__(self, models: Mapping[str, ModelSettings], max_jobs: int) -> None:
        prices = {"prompt_price", "completion_price"}
        self.unpriced = [name for name, each in models.items() if not prices & each.model_fields_set]
        self._crowded_until: dict[str, float] = {}
        self._pools = [open_http() for _ in range(0, max_jobs, JOBS_PER_POOL)]
        self._clients = {
            name: [ModelClient(settings, http) for http in self._pools] for name, settings in models.items()
        }

    def note_crowding(self, name: str) -> None:
        log.warning("model_crowded", model=name, fix="Set max_concurrent = 1, or give it a larger context.")
        self._crowded_until[name] = time.monotonic() + CROWDED_SECONDS

    def max_concurrent(self, name: str) -> int | None:
        is_crowded = time.monotonic() < self._crowded_until.get(name, 0)
        return 1 if is_crowded else self.get(name).settings.max_concurrent

    def get(self, name: str | None) -> ModelClient:
        if name is None or name not in self._clients:
            raise ModelError(f"The worker's settings have no [models.{name}].")
        return random.choice(self._clients[name])

    async def close(self) -> None:
        for http in self._pools:
            await http.aclose()
