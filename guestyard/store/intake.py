"""How one worker takes jobs from the ready stream, keeps them and gives them back."""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from redis.exceptions import ResponseError

from guestyard.store.attempt import Attempt
from guestyard.store.backend import Backend, Reply
from guestyard.types.errors import LeaseLostError

GROUP = "workers"


def _new_secret() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Delivery:
    """A ready entry that reached this worker. With a `view`, the worker already holds the job."""

    entry: str
    secret: str = field(default_factory=_new_secret)
    view: Reply | None = None

    @property
    def token(self) -> str:
        return self.secret + self.entry


class Intake:
    def __init__(self, backend: Backend, worker: str) -> None:
        self.worker = worker
        self._backend = backend
        self._cursor = "0-0"
        # These stay as they are until a read has its reply, so that the next finds what a failed one began.
        self._secret, self._first_new, self._lacks_reply = _new_secret(), "-", False

    async def read(self, count: int, seconds: float) -> list[Delivery]:
        """Wait for jobs that no worker has been given, and take hold of them in the same round trip."""
        if not self._lacks_reply:
            self._secret = _new_secret()
        arguments = self._to_begin(self._secret, self._first_new, "+", count)
        wait = ("XREADGROUP", "GROUP", GROUP, self.worker, "COUNT", count, "BLOCK", int(seconds * 1000))
        wait_for_new = (*wait, "STREAMS", self._backend.key("ready"), ">")
        is_retry, self._lacks_reply = self._lacks_reply, True
        try:
            if is_retry:
                found, reply = None, await self._backend.run("begin", **arguments)
            else:
                found, reply = await self._backend.run_after(wait_for_new, seconds, "begin", **arguments)
        except ResponseError:
            # A flush takes the group with it. Anything else comes up again in the repair or the claim.
            await self._backend.repair()
            self._lacks_reply = False
            return []
        begun = [Delivery(each["entry"], self._secret, each["job"]) for each in reply["begun"]]
        read, seen = [entry for _, rows in found or () for entry, _ in rows], reply["seen"]
        if read or seen:
            self._first_new = f"({(read or seen)[-1]}"
        self._lacks_reply = False
        # The script misses entries from before its range, which a restored Redis delivers again.
        return begun + [Delivery(entry) for entry in read if entry not in seen]

    async def claim(self, count: int) -> list[Delivery]:
        """Take up to `count` jobs that other workers could not run, or whose worker has gone silent."""
        claimed: list[Delivery] = []
        while len(claimed) < count:
            before = self._cursor
            reply = await self._backend.run(
                "claim",
                worker=self.worker,
                cursor=before,
                count=count - len(claimed),
                abilities=self._backend.abilities,
            )
            self._cursor = reply["cursor"]
            claimed += map(Delivery, reply["claimed"])
            if self._cursor in ("0-0", before):
                break
        return claimed

    async def begin(self, delivery: Delivery) -> Attempt:
        """Raises LeaseLostError if the job has moved on, or if it takes another worker to run it."""
        view = delivery.view
        if view is None:
            arguments = self._to_begin(delivery.secret, delivery.entry, delivery.entry, 1)
            if not (begun := (await self._backend.insist("begin", **arguments))["begun"]):
                raise LeaseLostError("Another worker has this job now, or it has ended.")
            view = begun[0]["job"]
        return Attempt(self._backend, delivery.token, view)

    async def renew(self, attempts: Iterable[Attempt], max_jobs: int) -> list[str]:
        """Renew these attempts' leases. Returns the tokens that no longer hold their job."""
        holds = [{"id": attempt.job.id, "token": attempt.token} for attempt in attempts]
        load = json.dumps({"jobs": len(holds), "max_jobs": max_jobs, "abilities": self._backend.abilities})
        return list((await self._backend.run("renew", worker=self.worker, holds=holds, load=load))["lost"])

    async def leave(self) -> None:
        await self._backend.run("leave", worker=self.worker)

    async def listen(
        self,
        on_revoked: Callable[[str], None],
        on_upkeep_due: Callable[[], None],
        attempts: Mapping[str, Attempt] | None = None,
    ) -> None:
        """Pass on nudges until the connection fails. `attempts` has this worker's, by their tokens."""

        def on_message(_channel: str, message: str) -> None:
            kind, token, detail, *_ = (*message.split(":", 2), "", "")
            if kind == "revoked":
                on_revoked(token)
            elif not token:
                on_upkeep_due()
            elif attempts and token in attempts and (handle := attempts[token].on_nudge.get(kind)):
                handle(detail)

        await self._backend.listen("nudges", on_message, on_upkeep_due)

    def _to_begin(self, secret: str, first: str, last: str, count: int) -> Reply:
        worker = {"worker": self.worker, "abilities": self._backend.abilities}
        return {"secret": secret, "first": first, "last": last, "count": count, **worker}
