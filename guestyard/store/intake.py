"""How one worker takes jobs from the ready stream, keeps them and gives them back."""

import json
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from redis.exceptions import ResponseError

from guestyard.store.attempt import Attempt
from guestyard.store.backend import TIMEOUT_SECONDS, Backend, translated

GROUP = "workers"


@dataclass(frozen=True)
class Delivery:
    """A ready entry that reached this worker, and the token under which it will try to hold the job."""

    job_id: str
    entry: str
    token: str = field(default_factory=lambda: secrets.token_hex(16))


class Intake:
    def __init__(self, backend: Backend, worker: str) -> None:
        self.worker = worker
        self._backend = backend
        self._cursor = "0-0"

    async def read(self, count: int, seconds: float) -> list[Delivery]:
        """Wait for jobs that no worker has been given."""
        streams: dict[Any, Any] = {self._backend.key("ready"): ">"}
        try:
            async with translated(seconds + TIMEOUT_SECONDS):
                found = await self._backend.redis.xreadgroup(
                    GROUP,
                    self.worker,
                    streams,
                    count=count,
                    block=int(seconds * 1000),
                )
        except ResponseError:
            # A flush takes the group with it. Anything else comes up again in the repair or the claim.
            await self._backend.repair()
            return []
        return [Delivery(fields["job"], entry) for _, rows in found or () for entry, fields in rows]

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
            claimed += [Delivery(**row) for row in reply.get("claimed", ())]
            if self._cursor in ("0-0", before):
                break
        return claimed

    async def begin(self, delivery: Delivery) -> Attempt:
        """Raises LeaseLostError if the job has moved on, or if it takes another worker to run it."""
        reply = await self._backend.insist(
            "begin",
            id=delivery.job_id,
            entry=delivery.entry,
            token=delivery.token,
            worker=self.worker,
            abilities=self._backend.abilities,
        )
        return Attempt(self._backend, delivery.token, reply["job"])

    async def renew(self, attempts: Iterable[Attempt], max_jobs: int) -> list[str]:
        """Renew these attempts' leases. Returns the tokens that no longer hold their job."""
        holds = [{"id": attempt.job.id, "token": attempt.token} for attempt in attempts]
        load = json.dumps({"jobs": len(holds), "max_jobs": max_jobs, "abilities": self._backend.abilities})
        return list((await self._backend.run("renew", worker=self.worker, holds=holds, load=load))["lost"])

    async def leave(self) -> None:
        await self._backend.run("leave", worker=self.worker)

    async def listen(self, on_revoked: Callable[[str], None], on_upkeep_due: Callable[[], None]) -> None:
        """Pass on nudges until the connection fails."""

        def on_message(_channel: str, message: str) -> None:
            kind, _, token = message.partition(":")
            if kind == "revoked":
                on_revoked(token)
            else:
                on_upkeep_due()

        await self._backend.listen("nudges", on_message, on_upkeep_due)
