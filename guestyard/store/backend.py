"""Talks to Redis: runs the scripts, and turns refusals and outages into our errors."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import structlog
from pydantic_core import from_json, to_json
from redis import exceptions
from redis.asyncio import Redis

from guestyard.common.tasks import until_redis_answers
from guestyard.settings.redis_url import parse_sentinel_url, read_certificates, uses_tls
from guestyard.store import scripts
from guestyard.store.connections import Command, Connections, exchange
from guestyard.store.rules import Rules
from guestyard.store.sentinel import SentinelPool
from guestyard.types.errors import (
    ConflictError,
    ForbiddenError,
    GuestyardError,
    JobNotFoundError,
    LeaseLostError,
    NotFoundError,
    QueueFullError,
    SetupError,
    StaleQuestionError,
    StoreUnavailableError,
)
from guestyard.types.jobs import HELD

log = structlog.get_logger()

TIMEOUT_SECONDS = 5
SLOW_SECONDS = 0.5
WARN_AGAIN_SECONDS = 60
MAX_CONNECTIONS = 16
QUIET_SECONDS = 3

# Replies from a server that is up but cannot serve us for now.
_PASSING_FAULTS = ("OOM", "MISCONF", "BUSY", "MASTERDOWN", "NOREPLICAS", "READONLY")
# The scripts that a full Redis may refuse. The others store little, and run however full it is.
_NEED_ROOM = frozenset({"submit", "record", "tell", "call", "agent", "upload"})
_REFUSALS: dict[str, tuple[type[GuestyardError], str]] = {
    "not_found": (JobNotFoundError, str(JobNotFoundError())),
    "no_instance": (NotFoundError, "No instance has this name."),
    "no_guest": (NotFoundError, "No guest has this id. It may be gone already."),
    "no_such_foreign": (NotFoundError, "The instance has no guest of that deployment. It has those of: {}."),
    "guest_in_use": (ConflictError, "Only a stopping guest's slot can be released. Cancel its job first."),
    "lease_lost": (LeaseLostError, "Another worker has this now, or it has ended."),
    "different_body": (ConflictError, "This Idempotency-Key was used with another body. Use a new key."),
    "stale_question": (StaleQuestionError, str(StaleQuestionError())),
    "too_late": (ConflictError, "The job is ending or over, so nobody would read this. Submit a new job."),
    "too_many_messages": (
        ConflictError,
        "A job takes at most {} messages. Let it finish, and submit a new one.",
    ),
    "no_call": (NotFoundError, "The job has no call with this id."),
    "too_many_calls": (ConflictError, "A job takes at most {} calls (limits.job_calls). Start another."),
    "too_many_open_calls": (QueueFullError, "The job has {} calls under way. Wait for one of them to end."),
    "held": (ConflictError, HELD),
    "nothing_to_enter": (ConflictError, "The job {}, so it has no guest to enter."),
    "kept": (ConflictError, "This job is kept, and asks nothing. Finish it, or send a task a message."),
    "still_live": (ConflictError, "The job is {}. Cancel it, or wait until it has ended."),
    "being_forgotten": (ConflictError, "An admin is removing this owner's data. Try again in a minute."),
    "already_over": (ConflictError, "The job is ending or over."),
    "owner_queue_full": (QueueFullError, "You already have {} jobs waiting. Let some start, or cancel some."),
    "author_queue_full": (QueueFullError, "This agent's author has {} jobs waiting. Try again later."),
    "conversation_busy": (
        ConflictError,
        "This conversation's last run has not ended. Wait for it, or cancel it.",
    ),
    "not_the_author": (ForbiddenError, "This name is another author's. Only they or an admin can change it."),
    "not_yours_to_lend": (
        ForbiddenError,
        "Only the author can turn run_as_author on, or choose its project.",
    ),
    "too_many_agents": (ConflictError, "An author can keep {} agents. Delete one first."),
    "queue_full": (QueueFullError, "The queue is full, at {} jobs. Try again later."),
    "unconfigured": (StoreUnavailableError, "Redis lost its data while we were writing the settings."),
    "format": (SetupError, "This namespace holds data in format {}. Upgrade Guestyard to read it."),
    "old_format": (
        SetupError,
        "This namespace holds data in format 1. Restart this process, which upgrades it.",
    ),
    "old_processes": (
        SetupError,
        "Processes of an earlier Guestyard are running on this Redis, and cannot work beside this one. "
        "Nothing was changed. Stop every API process and worker first, then start the new ones. "
        "Guests and jobs carry on.",
    ),
    "second_host": (
        SetupError,
        "This deployment's sandboxes live on another host, or under another data_dir. Run every worker "
        "there. If that place is gone for good, start one worker with --forget-host.",
    ),
}

Reply = dict[str, Any]


def connect(url: str, ca_file: Path | None = None) -> Redis:
    # No socket time-out: redis-py builds it on asyncio.wait_for, which can swallow a cancellation.
    options: dict[str, Any] = {"decode_responses": True, "socket_connect_timeout": TIMEOUT_SECONDS}
    if uses_tls(url):
        # redis-py would accept a certificate for any host.
        options |= {"ssl_check_hostname": True, "ssl_ca_data": ca_file and read_certificates(ca_file)}
    if sentinel_url := parse_sentinel_url(url):
        return Redis.from_pool(SentinelPool(sentinel_url, options))
    return Redis.from_pool(Connections.from_url(url, **options))


def _is_outage(error: Exception) -> bool:
    if isinstance(error, exceptions.ReadOnlyError | exceptions.OutOfMemoryError):
        return True
    if isinstance(error, exceptions.ResponseError):
        return str(error).partition(" ")[0] in _PASSING_FAULTS
    return isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError | OSError)


@contextmanager
def _outages_as_ours() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _is_outage(error):
            raise StoreUnavailableError(f"Redis is not available: {str(error) or 'it timed out'}") from None
        raise


@asynccontextmanager
async def translated(seconds: float | None = TIMEOUT_SECONDS) -> AsyncIterator[None]:
    """Bound the time of Redis calls, and raise StoreUnavailableError for an outage."""
    with _outages_as_ours():
        async with asyncio.timeout(seconds):
            yield


class Backend:
    def __init__(self, redis: Redis, namespace: str, rules: Rules, abilities: str) -> None:
        self.redis = redis
        self.namespace = namespace
        # What a worker with this process's settings and version can do.
        self.abilities = abilities
        self.rules = rules
        # How new the store takes those rules to be.
        self.rank: int | None = None
        self._host: str | None = None
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)
        self._warn_again_at: dict[str, float] = {}

    def key(self, *parts: str) -> str:
        return ":".join((self.namespace, *parts))

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Redis]:
        with self._logged("command"), _outages_as_ours():
            async with asyncio.timeout(TIMEOUT_SECONDS), self._connections:
                yield self.redis

    async def configure(self, host: str | None, forget_host: bool) -> None:
        self._host = host or self._host
        await self._upgrade()
        await self._configure(host=host, forget_host=forget_host)

    def own_rules(self) -> Reply:
        """As arguments for a script."""
        text = self.rules.model_dump_json(exclude_none=True)
        return {"rules": text, "rules_id": hashlib.sha256(text.encode()).hexdigest()[:12], "rank": self.rank}

    async def repair(self) -> None:
        """Write the rules and the consumer group again if Redis has lost them."""
        await self._configure(host=self._host, if_missing=True)

    async def run(self, script: str, **arguments: object) -> Reply:
        reply = await self._evaluate(script, arguments)
        if reply.get("refused") == "unconfigured":
            await self.repair()
            reply = await self._evaluate(script, arguments)
        return _unless_refused(reply)

    async def run_after(
        self, wait: Command, seconds: float, script: str, **arguments: object
    ) -> tuple[Any, Reply]:
        """Send a command that blocks for up to `seconds`, with a script behind it that is safe to repeat.

        Redis runs the script as soon as the wait is over, which saves a round trip. Returns both replies.
        """
        async with translated(seconds + TIMEOUT_SECONDS):
            waited, text = await exchange(self.redis, wait, self._call_of(script, arguments))
            if isinstance(waited, Exception):
                raise waited
        if isinstance(text, Exception) or "refused" in (reply := _decode(text)):
            # Redis may lack the script, the rules or room.
            reply = await self.run(script, **arguments)
        return waited, reply

    async def insist(self, script: str, **arguments: object) -> Reply:
        """Run a script that is safe to repeat, waiting for as long as Redis is away."""
        return await until_redis_answers(lambda: self.run(script, **arguments))

    async def listen(
        self, pattern: str, on_message: Callable[[str, str], None], on_connect: Callable[[], None]
    ) -> None:
        """Pass on the messages of matching channels, on a connection of its own, until that fails."""
        async with translated(None), self.redis.pubsub() as pubsub:
            await pubsub.psubscribe(self.key(pattern))
            pinged = False
            while True:
                message = await pubsub.get_message(timeout=TIMEOUT_SECONDS)
                if message is None and pinged:
                    raise TimeoutError
                pinged = message is None
                if message is None:
                    await pubsub.ping()
                elif message["type"] == "pmessage":
                    on_message(message["channel"], message["data"])
                elif message["type"] == "psubscribe":
                    on_connect()

    @contextmanager
    def _logged(self, call: str) -> Iterator[None]:
        """Slow and failed calls are logged here, because many callers only retry."""
        started = time.monotonic()
        try:
            yield
        except StoreUnavailableError as error:
            self._warn("redis_call_failed", call=call, error=str(error))
            raise
        if (seconds := time.monotonic() - started) >= SLOW_SECONDS:
            self._warn("redis_slow", call=call, seconds=round(seconds, 3))

    def _warn(self, event: str, **fields: object) -> None:
        if time.monotonic() >= self._warn_again_at.get(event, 0):
            self._warn_again_at[event] = time.monotonic() + WARN_AGAIN_SECONDS
            log.warning(event, **fields)

    async def _upgrade(self) -> None:
        """Every process sweeps, so data of format 1 has none left once its last sweep stays the same."""
        swept_at = None
        while swept_at := _unless_refused(
            await self._evaluate("upgrade", {"upgrading": True, "swept_at": swept_at})
        ).get("swept_at"):
            await asyncio.sleep(QUIET_SECONDS)

    async def _configure(self, **arguments: object) -> None:
        fixed = {"configuring": True, "deployment": secrets.token_hex(4), **self.own_rules()}
        reply = _unless_refused(await self._evaluate("configure", fixed | arguments))
        self.rank = reply.get("rank", self.rank)

    def _call_of(self, script: str, arguments: Reply) -> Command:
        # Lua's JSON null is truthy, so what is absent is left out.
        present = {name: value for name, value in arguments.items() if value is not None}
        present["nonce"] = secrets.token_hex(5)
        return b"EVALSHA", scripts.load(script).sha, b"0", self.namespace, to_json(present)

    async def _evaluate(self, script: str, arguments: Reply) -> Reply:
        # Not through `connection`, whose asynchronous generator would slow every step and start.
        with self._logged(script), _outages_as_ours():
            async with asyncio.timeout(TIMEOUT_SECONDS), self._connections:
                try:
                    reply = await self._send(script, arguments)
                except exceptions.OutOfMemoryError:
                    if script in _NEED_ROOM:
                        raise
                    # Redis refuses only a script's first write, so nothing has changed yet.
                    reply = await self._send(script, arguments | {"redis_is_full": True})
        return _decode(reply)

    async def _send(self, script: str, arguments: Reply) -> str:
        call = self._call_of(script, arguments)
        (reply,) = await exchange(self.redis, call)
        if isinstance(reply, exceptions.NoScriptError):
            loaded, reply = await exchange(
                self.redis, (b"SCRIPT", b"LOAD", scripts.load(script).source), call
            )
            reply = loaded if isinstance(loaded, Exception) else reply
        if isinstance(reply, Exception):
            reply.args = (scripts.load(script).with_true_lines(str(reply)),)
            if not _is_outage(reply):
                self._warn("redis_script_failed", call=script, error=str(reply))
            raise reply
        return str(reply)


def _decode(text: str) -> Reply:
    # Lua has one empty table, which may come back as a list or an object.
    return from_json(text) or {}


def _unless_refused(reply: Reply) -> Reply:
    if "refused" in reply:
        error, message = _REFUSALS[reply["refused"]]
        raise error(message.format(reply.get("detail")))
    return reply
