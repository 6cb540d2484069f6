"""The calls that a job's owner makes in its guest. lua/lib/calls.lua describes how they are kept."""

from collections.abc import Collection, Container
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel
from pydantic_core import from_json

from guestyard.store.attempt import Attempt
from guestyard.store.backend import Backend, Reply
from guestyard.types.calls import CallResult

# A larger request or answer goes to the blob store.
INLINE_BYTES = 4096


class Offsets(NamedTuple):
    """How much of each stream a caller has."""

    stdout: int = 0
    stderr: int = 0

    def __str__(self) -> str:
        return f"{self.stdout} {self.stderr}"

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split()))


class StoredRequest(BaseModel):
    """It has the JSON of a CallRequest, or the name and the key of the blob that has it.

    The blob is sealed, because streamed input can hold a secret, or a part of one, that no mark replaces.
    """

    by: str
    text: str | None = None
    blob: str | None = None
    key: str = ""


class StoredAnswer(CallResult):
    # The whole answer is in the blob store.
    is_in_blob: bool = False


@dataclass(frozen=True)
class OpenCall:
    id: str
    # JSON of a StoredRequest. None for a call that the attempt has already.
    request: str | None
    stop: Literal["cancelled", "job_ended"] | None
    wanted: Offsets | None

    @classmethod
    def of(cls, found: Reply) -> Self:
        wanted = Offsets.parse(found["wanted"]) if "wanted" in found else None
        return cls(found["id"], found.get("request"), found.get("stop"), wanted)


def channel_of(job_id: str, call_id: str) -> str:
    """The name under which `JobStore.listen` reports news of a call."""
    return f"{job_id}-{call_id}"


class CallStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def submit(
        self,
        job_id: str,
        call_id: str,
        request: StoredRequest,
        *,
        fingerprint: str,
        size: int,
        is_input: bool = False,
        wanted: Offsets | None = None,
    ) -> tuple[StoredAnswer | None, bool]:
        """Its answer if it has one already, and whether it is new."""
        reply = await self._backend.run(
            "call",
            id=job_id,
            call=call_id,
            fingerprint=fingerprint,
            request=request.model_dump_json(exclude_defaults=True),
            size=size,
            is_input=is_input or None,
            wanted=wanted and str(wanted),
        )
        return _answer(reply), "is_new" in reply

    async def look(self, job_id: str, call_id: str, wanted: Offsets | None = None) -> StoredAnswer | None:
        """Its answer, or else the live output that follows `wanted`, if there is any."""
        reply = await self._backend.run(
            "look_at_call", id=job_id, call=call_id, wanted=wanted and str(wanted)
        )
        return _answer(reply)

    async def cancel(self, job_id: str, call_id: str) -> StoredRequest | None:
        """Returns its request if no worker had it yet."""
        reply = await self._backend.run("look_at_call", id=job_id, call=call_id, stop=True)
        return StoredRequest.model_validate_json(reply["dropped"]) if "dropped" in reply else None

    async def keep_alive(self, job_id: str) -> None:
        await self._backend.run("keep_alive", id=job_id)

    async def next_calls(
        self, attempt: Attempt, known: Collection[str], answered: Container[str]
    ) -> list[OpenCall]:
        """Waits for news of the job's open calls. The attempt is working on those that are `known`."""
        nudges = [await attempt.call_nudges.get()]
        nudges += [attempt.call_nudges.get_nowait() for _ in range(attempt.call_nudges.qsize())]
        if all(nudges):
            # A look can overtake a nudge.
            handed = (OpenCall.of(from_json(each)) for each in nudges)
            return [call for call in handed if call.id not in known and call.id not in answered]
        reply = await self._run("take_calls", attempt, known=list(known), manual=attempt.spec.manual or None)
        return [OpenCall.of(each) for each in reply["calls"]]

    async def give_output(self, attempt: Attempt, wanted: Offsets, live: CallResult) -> None:
        text = live.model_dump_json(exclude_defaults=True)
        await self._run("call_output", attempt, call=live.call_id, wanted=str(wanted), live=text)

    async def open_manual_job(self, attempt: Attempt) -> float:
        """Returns `limits.idle_seconds`."""
        return float((await self._run("manual", attempt))["idle_seconds"])

    async def close_manual_job(self, attempt: Attempt) -> int:
        """Returns how many calls are still open."""
        return int((await self._run("manual", attempt, close=True))["open"])

    async def _run(self, script: str, attempt: Attempt, **arguments: object) -> Reply:
        return await self._backend.insist(script, id=attempt.job.id, token=attempt.token, **arguments)


def _answer(reply: Reply) -> StoredAnswer | None:
    text = reply.get("answer") or reply.get("live")
    return StoredAnswer.model_validate_json(text) if text else None
