"""The calls that a job's owner makes in its guest. lua/lib/calls.lua describes how they are kept."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic import BaseModel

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
    """It has the JSON of a CallRequest, or the name of the blob that has it."""

    by: str
    text: str | None = None
    blob: str | None = None


class StoredAnswer(CallResult):
    # The whole answer is in the blob store.
    is_in_blob: bool = False


@dataclass(frozen=True)
class OpenCall:
    id: str
    # JSON of a StoredRequest. None for a call that the attempt has already.
    request: str | None
    stop: bool
    wanted: Offsets | None


class CallStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def submit(
        self, job_id: str, call_id: str, fingerprint: str, request: StoredRequest, wanted: Offsets | None
    ) -> tuple[StoredAnswer | None, bool]:
        """Its answer if it has one already, and whether it is new."""
        reply = await self._backend.run(
            "call",
            id=job_id,
            call=call_id,
            fingerprint=fingerprint,
            request=request.model_dump_json(exclude_defaults=True),
            wanted=wanted and str(wanted),
        )
        return _answer(reply), "is_new" in reply

    async def look(
        self, job_id: str, call_id: str, wanted: Offsets | None = None, *, stop: bool = False
    ) -> StoredAnswer | None:
        """Its answer, or else the live output that follows `wanted`, if there is any."""
        arguments = {"wanted": wanted and str(wanted), "stop": stop or None}
        return _answer(await self._backend.run("look_at_call", id=job_id, call=call_id, **arguments))

    async def keep_alive(self, job_id: str) -> None:
        await self._backend.run("keep_alive", id=job_id)

    async def take(self, attempt: Attempt, known: list[str]) -> list[OpenCall]:
        reply = await self._run("take_calls", attempt, known=known, manual=attempt.spec.manual or None)
        return [
            OpenCall(
                each["id"],
                each.get("request"),
                "stop" in each,
                Offsets.parse(each["wanted"]) if "wanted" in each else None,
            )
            for each in reply["calls"]
        ]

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
