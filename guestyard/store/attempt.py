"""One worker's hold on a job. Every write checks the token, and waits for as long as Redis is away."""

import asyncio
import json
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

import structlog
from pydantic_core import from_json

from guestyard.store.backend import Backend, Reply
from guestyard.store.needs import needs_of_entries
from guestyard.store.quotes import NewEvent, arguments_for
from guestyard.store.views import job_from_view, question_argument
from guestyard.types.errors import LeaseLostError, StoreUnavailableError
from guestyard.types.guests import GuestRecord
from guestyard.types.jobs import Message, Outcome, Question, State, Usage
from guestyard.types.masks import Masks
from guestyard.types.network import NetworkUse
from guestyard.types.spec import JobSpec, Save
from guestyard.types.text import storable
from guestyard.types.transcript import CallEnding, Checked, Entry, Verdict
from guestyard.types.transcript import Reply as Step

log = structlog.get_logger()

Closing = Literal["now", "if_empty"]

# How far back the writes go that an attempt can give again to a Redis that has lost them.
RESEND_SECONDS = 30


class Facts(TypedDict, total=False):
    """What the store must know of an attempt's work, to end or time the job without it."""

    helping: bool
    messages_read: int
    clock: Literal["stop", "run"]
    # To a call of the owner's: {call, json, bytes}.
    answer: dict[str, str | int]


@dataclass(frozen=True)
class OutputMark:
    """How much of a call's output has been published."""

    call_id: str
    offset: int


@dataclass(frozen=True)
class Visits:
    """How many visits a job has had, and how long ago its guest was last in use."""

    count: int
    quiet_seconds: float


class Attempt:
    def __init__(self, backend: Backend, token: str, view: Reply) -> None:
        self.token = token
        spec = from_json(view["spec"])
        self.spec = JobSpec.model_validate(spec)
        self.guest = GuestRecord.model_validate(view["guest"])
        # Its worker sets these. A journal masks the transcript, and this class all other text.
        self.masks = Masks()
        # What to call for the nudge KIND:TOKEN:DETAIL, by its kind. A nudge may get lost.
        self.on_nudge: dict[str, Callable[[str], None]] = {}
        self._read(view, spec)
        self._stays = 0
        # Each is a call of the owner's, as JSON, or empty if the open ones need a look.
        self.call_nudges: asyncio.Queue[str] = asyncio.Queue()
        self.on_nudge["calls"] = self.call_nudges.put_nowait
        if int(view["record"].get("open_calls", 0)):
            self.call_nudges.put_nowait("")
        # How much the owner's calls have put in Redis.
        self.call_bytes = int(view["record"].get("call_bytes", 0))
        self._backend = backend
        self._writes = 0
        self._last_save: Reply = {}
        self._acknowledged: deque[tuple[float, Reply]] = deque()
        self._one_at_a_time = asyncio.Lock()
        self._is_off_the_clock = False
        self._open_calls = 0
        self._last_call_at = time.monotonic()

    def _read(self, view: Reply, spec: Reply | None = None) -> None:
        record = view["record"]
        # As it stood when this attempt began, or when it last began or ceased to wait.
        self.job = job_from_view(view, spec)
        self.answers: dict[str, str] = {record["answered_id"]: record["answer"]} if "answer" in record else {}
        self.is_finishing = "finishing" in record
        # Otherwise the job's end is followed by one.
        self.has_made_last_save = False
        # How often a message has sent the job back to work. Its limits hold for each round, so these two
        # count from the start of this one.
        self.round = int(record.get("rounds", 0))
        self.steps, self.usage = self.job.steps, self.job.usage
        if self.round:
            earlier = from_json(record["earlier"])
            self.steps -= int(earlier.pop("steps"))
            self.usage += Usage(**{name: -amount for name, amount in Usage(**earlier)})
        # By the owner, as of the last write.
        self.messages_sent = int(record.get("messages", 0))
        call_id, _, offset = record.get("output_at", ":0").partition(":")
        self.output_mark = OutputMark(call_id, int(offset))
        # The last that this attempt has set.
        self.status: str | None = None
        self._set_deadline(int(record["limit_ms"]) / 1000 - self.job.seconds)

    async def record(
        self,
        entries: Sequence[Entry] = (),
        events: Sequence[NewEvent] = (),
        status: str | None = None,
        output_mark: OutputMark | None = None,
        **facts: Unpack[Facts],
    ) -> None:
        """Append to the transcript and publish, in one step. The first write makes the job `running`."""
        spent = sum((entry.usage for entry in entries if isinstance(entry, Step | Verdict)), Usage())
        steps = sum(isinstance(entry, Step) and not entry.wraps_up for entry in entries)
        async with self._one_at_a_time:
            self._writes += 1
            reply = await self._write(
                write=self._writes,
                **arguments_for(entries, events),
                needs=needs_of_entries(entries),
                counts={name: str(amount) for name, amount in (*spent, ("steps", steps)) if amount},
                progress=any(isinstance(entry, Step | CallEnding | Checked) for entry in entries),
                status=status,
                output_at=output_mark and f"{output_mark.call_id}:{output_mark.offset}",
                **facts,
            )
            self._set_deadline(reply["seconds_left"])
            if "clock" in facts:
                self._is_off_the_clock = facts["clock"] == "stop"
            self.messages_sent, self.status = reply["messages"], status or self.status
            self.steps, self.usage = self.steps + steps, self.usage + spent

    async def add_usage(self, usage: Usage) -> None:
        """For a reply that will not be recorded. It works after the job is lost, and is tried only once."""
        self.usage += usage
        with suppress(TimeoutError, StoreUnavailableError):
            # A worker that is stopping waits for this.
            async with asyncio.timeout(1):
                counts = {name: str(amount) for name, amount in usage if amount}
                await self._backend.run("add_usage", id=self.job.id, counts=counts)

    async def messages(self, after: int, close: Closing | None = None) -> list[Message]:
        """The owner's messages after the first `after`. Once the inbox is closed, later ones are refused."""
        found: list[Message] = []
        while True:
            reply = await self._run("inbox", after=after + len(found), close=close)
            found += map(Message.model_validate_json, reply["messages"])
            if not reply["is_full"]:
                return found
            # It was not empty, even if the next batch is.
            close = None

    async def save(
        self, base: Save | None, saved: Save | None, note: str | None, may_lead: bool, message: str | None
    ) -> None:
        """Make these the job's files. If they `may_lead`, they become its project's head even if we die now.

        With a `message` there is an event.
        """
        note, message = self.masks.hide(note), self.masks.hide(message)
        facts = (
            saved.model_dump(include={"commit", "files", "size"})
            if saved
            else {"commit": None, "files": 0, "size": 0}
        )
        save: Reply = {
            "base": base and base.model_dump_json(exclude_defaults=True),
            "saved": saved and saved.model_dump_json(exclude_defaults=True),
            "note": note,
            "head": saved.id if saved and may_lead else None,
            "event": message and json.dumps(facts | {"message": message, "note": note}, ensure_ascii=False),
        }
        await self._run("save", **save)
        self._last_save = save

    async def end_last_save(self, lost: str | None) -> None:
        """`lost` says why the work since the job's last save could not be saved."""
        await self._end_with_last_save("last_save", lost=lost and self._safe(lost))

    async def moving_files(self, seconds: float, status: str | None = None) -> None:
        """Hold the store's deadline for starting or running off for so long."""
        await self._run("moving_files", seconds=seconds, status=status)
        self.status = status or self.status

    async def record_network_use(self, use: NetworkUse) -> None:
        # Not through `_run`: it happens on a timer, and so is no sign that the attempt is at work.
        await self._backend.insist("network_use", id=self.job.id, token=self.token, use=use.model_dump_json())

    async def finish(self, outcome: Outcome) -> None:
        await self._end_with_last_save("end_attempt", **self._ending(outcome))

    async def ask(
        self, question: Question, *, kept: Outcome | None = None, visits: int = 0, stay: bool = False
    ) -> None:
        """Have the job wait, with its guest. With `kept` it has its report, and will end in that way.

        Unless it is to `stay` for its visitors, the attempt lets go. `visits` is how many it knows of.
        """
        self._stays += stay
        reply = await self._end_with_last_save(
            "end_attempt",
            **(self._ending(kept) if kept else {}),
            question=question_argument(question),
            visits=visits,
            stay=self._stays if stay else None,
        )
        if not stay:
            return
        if "job" not in reply:
            raise LeaseLostError("The job was asked to finish, so it is not kept.")
        self._read(reply["job"])
        # After a lost reply it may be running again. Only `visits` starts its clock then.
        self.job.state = State.WAITING

    async def visits(self, *, in_use: bool = False) -> Visits:
        """`in_use` says that a visit is in progress. `job` changes here, if it waited and now goes on."""
        is_waiting = self.job.state is State.WAITING
        reply = await self._run("presence", in_use=in_use, waiting=is_waiting)
        if "job" in reply:
            self._read(reply["job"])
        return Visits(reply["visits"], reply.get("quiet_seconds", math.inf))

    async def note_use(self) -> None:
        """A visit is in progress. Like `record_network_use`, this is no sign that the attempt is at work."""
        await self._backend.insist("presence", id=self.job.id, token=self.token, in_use=True)

    async def end_visits(self, visits: int) -> None:
        """Let go of a job that still waits. `visits` is how many the attempt knows of."""
        await self._end_with_last_save("end_attempt", visits_over=True, visits=visits)

    async def end_keeping(self) -> None:
        """After the last save of a kept job, which now ends as it was going to."""
        await self._end_with_last_save("end_attempt", keeping_over=True)

    async def guest_lost(self, why: str) -> None:
        await self._run("end_attempt", guest_lost=self._safe(why))

    async def instance_down(self, why: str) -> None:
        """Only operators see `why`, as the instance's problem."""
        await self._run("end_attempt", instance_down=self._safe(why))

    async def crashed(self, why: str) -> None:
        await self._run("end_attempt", crash=self._safe(why))

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def silent_seconds(self) -> float:
        """How long ago it last told the store anything. 0 while it waits for its turn, or for Redis."""
        return 0 if self._is_off_the_clock or self._open_calls else time.monotonic() - self._last_call_at

    def _safe(self, text: str) -> str:
        return storable(self.masks.hide(text))

    def _ending(self, outcome: Outcome) -> Reply:
        fields = outcome.model_dump(exclude_none=True, exclude={"judgement"})
        return {
            "outcome": fields | {"report": self._safe(outcome.report)},
            "is_saved": self.has_made_last_save,
            "judgement": outcome.judgement and outcome.judgement.model_dump_json(),
        }

    def _set_deadline(self, seconds_left: float) -> None:
        # Each write renews it, because an outage of Redis costs the job no time.
        self._deadline = time.monotonic() + seconds_left

    async def _end_with_last_save(self, script: str, **ending: object) -> Reply:
        while "behind" in (reply := await self._run(script, **ending, saved=self._last_save.get("saved"))):
            log.warning("save_sent_again")
            await self._run("save", **self._last_save)
        return reply

    async def _write(self, **write: object) -> Reply:
        recent = self._acknowledged
        reply = await self._run("record", **write, after=recent[-1][1]["write"] if recent else None)
        if "behind" in reply:
            log.warning("writes_sent_again")
            for _, earlier in recent:
                await self._run("record", **earlier)
            reply = await self._run("record", **write)
        recent.append((time.monotonic(), write))
        while recent[0][0] < recent[-1][0] - RESEND_SECONDS:
            recent.popleft()
        return reply

    async def _run(self, script: str, **arguments: object) -> Reply:
        self._open_calls += 1
        try:
            return await self._backend.insist(script, id=self.job.id, token=self.token, **arguments)
        finally:
            self._open_calls -= 1
            self._last_call_at = time.monotonic()
