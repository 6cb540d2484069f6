"""What the API does with jobs."""

import hashlib
import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from pydantic import TypeAdapter

from guestyard.errors import JobNotFoundError
from guestyard.jobs import Job, JobPage, JobSpec, Question, State
from guestyard.requests import Decision, RecordedCall
from guestyard.store.backend import Backend
from guestyard.store.views import job_from_view, question_argument
from guestyard.text import clip, storable
from guestyard.transcript import ENTRY, Transcript

EVENT_BATCH = 200
CALLS = TypeAdapter(list[RecordedCall])


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Once:
    """Makes a repeated submission give the same job. A different fingerprint is a conflict."""

    key: str
    fingerprint: str
    while_live: bool = False


@dataclass(frozen=True, eq=False)
class EventBatch:
    events: list[dict[str, Any]]
    # Nothing will ever follow these.
    complete: bool

    @property
    def is_full(self) -> bool:
        return len(self.events) == EVENT_BATCH


class JobStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def submit(
        self,
        owner: str,
        spec: JobSpec,
        calls: Sequence[RecordedCall] = (),
        once: Once | None = None,
        chat: str | None = None,
        follows: str | None = None,
    ) -> Job:
        """With `follows`, the chat's newest job must be that one, and over. An empty one means no job."""
        return await self._job(
            "submit",
            id=secrets.token_hex(16),
            owner=owner,
            account=spec.run_as or owner,
            follows=follows,
            chat=chat and digest(chat),
            image=spec.image,
            project=spec.project,
            confirm=spec.confirm,
            seconds=spec.limits.seconds,
            spec=spec.model_dump_json(),
            calls=CALLS.dump_json(list(calls)).decode(),
            question=None if spec.confirm == "never" else question_argument(_confirmation(spec, calls)),
            once_key=once and digest(owner, once.key),
            fingerprint=once and digest(once.fingerprint),
            once_while_live=once and once.while_live,
        )

    async def get(self, job_id: str) -> Job:
        return await self._job("get", id=job_id)

    async def page(
        self,
        *,
        owner: str | None = None,
        chat: str | None = None,
        state: State | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> JobPage:
        """The jobs of one chat, of one owner, or of all, newest first."""
        scope = f"chat:{digest(chat)}" if chat else f"owner:{owner}" if owner else "all"
        reply = await self._backend.run("list", scope=scope, state=state or "any", before=before, limit=limit)
        return JobPage(jobs=[job_from_view(view) for view in reply["jobs"]], next=reply.get("next"))

    async def cancel(self, job_id: str) -> Job:
        return await self._job("cancel", id=job_id)

    async def pick_up(self, job_id: str, *, shown: bool = True) -> Job:
        return await self._job("pick_up", id=job_id, shown=shown)

    async def answer(
        self,
        job_id: str,
        question_id: str,
        decision: Decision | None,
        text: str | None,
        once: str | None = None,
    ) -> Job:
        """An answer with the same `once` as the last one is a retry, and changes nothing."""
        fields = {"question_id": question_id, "decision": decision, "text": text}
        return await self._job("answer", id=job_id, once_key=once and digest(once), **fields)

    async def caller(
        self, job_id: str, caller: str, change: Literal["attached", "replied", "dropped"]
    ) -> None:
        await self._backend.run("caller", id=job_id, caller=caller, change=change)

    async def first_time(self, what: str, seconds: int) -> bool:
        """True unless any replica was asked about the same thing in the last `seconds`."""
        async with self._backend.connection() as redis:
            return bool(await redis.set(self._backend.key("seen", digest(what)), 1, nx=True, ex=seconds))

    async def events(self, job_id: str, after: int) -> EventBatch:
        """Retained events after an id. One that follows dropped output says how many are `missed`."""
        async with self._backend.connection() as redis, redis.pipeline() as pipe:
            pipe.hmget(self._backend.key("job", job_id), ["state", "events"])
            pipe.xrange(self._backend.key("events", job_id), f"{after + 1}-0", count=EVENT_BATCH)
            (state, last), rows = await pipe.execute()
        if state is None:
            raise JobNotFoundError
        events = [json.loads(fields["json"]) for _, fields in rows]
        for event in events:
            if missed := event["id"] - after - 1:
                event["missed"] = missed
            after = event["id"]
        return EventBatch(events, complete=State(state).is_final and after >= int(last))

    async def listen(self, on_event: Callable[[str, bool], None], on_connect: Callable[[], None]) -> None:
        """Report each event's job, and whether the event changes its state, until the connection fails."""

        def on_message(channel: str, event: str) -> None:
            on_event(channel.rpartition(":")[2], event.startswith('{"type":"state"'))

        await self._backend.listen("events:*", on_message, on_connect)

    async def transcript(self, job_id: str) -> Transcript:
        async with self._backend.connection() as redis:
            key = self._backend.key("transcript", job_id)
            rows = await cast(Awaitable[list[str]], redis.lrange(key, 0, -1))
        return Transcript(entries=[ENTRY.validate_json(row) for row in rows])

    async def recorded_calls(self, job_id: str) -> list[RecordedCall]:
        async with self._backend.connection() as redis:
            key = self._backend.key("spec", job_id)
            return CALLS.validate_json(await cast(Awaitable[str | None], redis.hget(key, "calls")) or "[]")

    async def _job(self, script: str, **arguments: object) -> Job:
        return job_from_view((await self._backend.run(script, **arguments))["job"])


def _confirmation(spec: JobSpec, calls: Sequence[RecordedCall]) -> Question:
    listed = "\n".join(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in calls)
    text = spec.task or spec.script or clip(storable(listed), 20_000)
    return Question(id=secrets.token_hex(16), kind="confirm", text=text, options=["run", "change", "cancel"])
