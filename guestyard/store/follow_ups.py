"""Follow-ups: the webhooks, releases and removals that a change of state leaves for any worker."""

import secrets
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from guestyard.store.backend import Backend
from guestyard.types.text import storable
from guestyard.types.tolerance import Open

Kind = Literal["webhook", "release", "removal"]
Result = Literal["done", "retried", "failed"]
# The longest that one try may take.
TRY_SECONDS = 900


class FollowUp(BaseModel):
    """One try. `id` is the same in every try, and `token` is this one's alone."""

    id: str
    token: str
    kind: Open[Kind]
    lane: str
    job: str
    data: str
    created_at: int
    tries: int


class FollowUpStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def take(self, held: Iterable[FollowUp], per_lane: int) -> tuple[list[FollowUp], list[str]]:
        """Renew what is `held`, and fill each lane up. Returns the new ones, and the tokens that are lost."""
        holds = [each.model_dump(include={"id", "token", "lane"}) for each in held]
        reply = await self._backend.run(
            "take_follow_ups",
            token=secrets.token_hex(16),
            holds=holds,
            per_lane=per_lane,
            abilities=self._backend.abilities,
        )
        return [FollowUp(**each) for each in reply["taken"]], list(reply["lost"])

    async def confirm(self, follow_up: FollowUp) -> None:
        """Raise LeaseLostError if another worker has taken it over."""
        await self._backend.insist("report_follow_up", id=follow_up.id, token=follow_up.token)

    async def end(
        self,
        follow_up: FollowUp,
        result: Result,
        *,
        note: str | None = None,
        url: str | None = None,
        seconds: float = 0,
    ) -> Result:
        """`retried` asks for another try in `seconds`. It comes back as `failed` if that is too late."""
        fields = {"result": result, "note": note and storable(note), "url": url, "seconds": seconds}
        reply = await self._backend.insist(
            "report_follow_up", id=follow_up.id, token=follow_up.token, **fields
        )
        ended: Result = reply["result"]
        return ended
