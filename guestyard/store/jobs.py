"""What the API does with jobs."""

import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from pydantic import TypeAdapter

from guestyard.store.backend import Backend, Reply
from guestyard.store.needs import needs_of_job
from guestyard.store.search import ANY_JOB, JobFilter, search
from guestyard.store.views import job_from_view, question_argument
from guestyard.types.jobs import Job, JobPage, Question, State
from guestyard.types.requests import Decision, RecordedCall, ReplayableTool
from guestyard.types.spec import JobSpec
from guestyard.types.text import clip, storable
from guestyard.types.tolerance import Open
from guestyard.types.transcript import ENTRY, Entry, Transcript

EVENT_BATCH = 200
CALLS = TypeAdapter(list[RecordedCall])
_MANUAL = "A guest in which the caller may run any command."


class StoredCall(RecordedCall, extra="ignore"):
    name: Open[ReplayableTool]


_STORED_CALLS = TypeAdapter(list[StoredCall])


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def new_job_id() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Once:
    """Makes a repeated submission give the same job. A different fingerprint is a conflict."""

    key: str
    fingerprint: str
    while_live: bool = False
    # Another fingerprint under which the same request may be stored.
    also: str | None = None

    def arguments(self, owner: str) -> dict[str, object]:
        return {
            "once_key": digest(owner, self.key),
            "fingerprint": digest(self.fingerprint),
            "other_fingerprint": self.also and digest(self.also),
            "once_while_live": self.while_live,
        }


@dataclass(frozen=True, eq=False)
class EventBatch:
    events: list[dict[str, Any]]
    # Nothing will ever follow these.
    complete: bool
    # More may be there already.
    is_full: bool = False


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
        newest_in_chat: str | None = None,
        job_id: str | None = None,
        secret_values: Mapping[str, str] | None = None,
    ) -> Job:
        """With `newest_in_chat`, the chat's newest job must be that one, and over. "" means none."""
        return await self._job(
            "submit",
            id=job_id or new_job_id(),
            owner=owner,
            account=spec.run_as or owner,
            newest_in_chat=newest_in_chat,
            chat=chat and digest(chat),
            image=spec.image,
            project=spec.project,
            confirm=spec.confirm,
            priority=None if spec.priority == "normal" else spec.priority,
            seconds=spec.limits.seconds,
            needs=needs_of_job(spec, calls),
            spec=spec.model_dump_json(exclude_defaults=True),
            calls=CALLS.dump_json(list(calls)).decode() if calls else "[]",
            question=None if spec.confirm == "never" else question_argument(_confirmation(spec, calls)),
            **(once.arguments(owner) if once else {}),
            # Last, because Redis's log of slow commands keeps the start of the arguments.
            secrets=json.dumps(secret_values) if secret_values else None,
        )

    async def made_by(self, owner: str, once: Once) -> Job | None:
        """The job of an earlier submission, if there was one."""
        reply = await self._backend.run("submit", id=new_job_id(), only_look=True, **once.arguments(owner))
        return job_from_view(reply["job"]) if reply else None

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
        matching: JobFilter = ANY_JOB,
    ) -> JobPage:
        """The jobs of one chat, of one owner, or of all, newest first."""
        scope = f"chat:{digest(chat)}" if chat else f"owner:{owner}" if owner else "all"
        if matching != ANY_JOB:
            return await search(self._backend, scope, state, matching, before, limit)
        jobs: list[Job] = []
        while True:
            reply = await self._backend.run(
                "list", scope=scope, state=state or "any", before=before, limit=limit - len(jobs)
            )
            jobs += map(job_from_view, reply["jobs"])
            if len(jobs) == limit or "next" not in reply:
                return JobPage(jobs=jobs, next=reply.get("next"))
            before = int(reply["next"])

    async def outlines(self, owner: str) -> AsyncIterator[list[Reply]]:
        """The id, state and any project of each of an owner's jobs, in batches, newest first."""
        reply: Reply = {"next": None}
        while "next" in reply:
            before = reply["next"] and int(reply["next"])
            reply = await self._backend.run(
                "scan", scope=f"owner:{owner}", state="any", before=before, wanted={}
            )
            yield list(reply["rows"])

    async def delete(self, job_id: str) -> None:
        """Only a finished job. Its blobs are then among the `expired`."""
        await self._backend.run("delete", id=job_id)

    async def cancel(self, job_id: str, *, discard: bool = False) -> Job:
        return await self._job("cancel", id=job_id, discard=discard)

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
        reply = await self._backend.run("events", id=job_id, after=after, most=EVENT_BATCH)
        events = [json.loads(event) for event in reply["events"]]
        for event in events:
            if missed := event["id"] - after - 1:
                event["missed"] = missed
            after = event["id"]
        complete = State(reply["state"]).is_final and after >= int(reply["newest"])
        return EventBatch(events, complete, reply["is_full"])

    async def listen(self, on_event: Callable[[str, str], None], on_connect: Callable[[], None]) -> None:
        """Report each event with its job, and a call's news with its channel, until the connection fails."""

        def on_message(channel: str, event: str) -> None:
            on_event(channel.rpartition(":")[2], event)

        await self._backend.listen("events:*", on_message, on_connect)

    async def transcript(self, job_id: str) -> Transcript:
        entries: list[Entry] = []
        while True:
            reply = await self._backend.run("transcript", id=job_id, after=len(entries))
            entries += map(ENTRY.validate_json, reply["entries"])
            if not reply["is_full"]:
                return Transcript(entries=entries)

    async def recorded_calls(self, job_id: str) -> list[RecordedCall]:
        async with self._backend.connection() as redis:
            key = self._backend.key("spec", job_id)
            stored = await cast(Awaitable[str | None], redis.hget(key, "calls"))
        return list(_STORED_CALLS.validate_json(stored or "[]"))

    async def needs(self, job_id: str) -> str:
        async with self._backend.connection() as redis:
            return (
                await cast(Awaitable[str | None], redis.hget(self._backend.key("job", job_id), "needs")) or ""
            )

    async def _job(self, script: str, **arguments: object) -> Job:
        return job_from_view((await self._backend.run(script, **arguments))["job"])


def _confirmation(spec: JobSpec, calls: Sequence[RecordedCall]) -> Question:
    listed = "\n".join(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in calls)
    text = spec.task or spec.script or (_MANUAL if spec.manual else clip(storable(listed), 20_000))
    if spec.setup:
        text += "\n\nThese commands run first:\n" + "\n".join(spec.setup)
    return Question(id=secrets.token_hex(16), kind="confirm", text=text, options=["run", "change", "cancel"])
