"""Finds or starts the manual job that a request to /mcp/guest means."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from guestyard.store.jobs import Once
from guestyard.types.errors import ConflictError, InvalidRequestError
from guestyard.types.jobs import Job, Reason
from guestyard.types.requests import JobRequest
from guestyard_api.jobs import actions
from guestyard_api.web.auth import Caller
from guestyard_api.web.entering import job_to_enter
from guestyard_api.web.services import Services

LABELS = {"started_by": "mcp"}

Which = Literal["own", "by id"]


@dataclass(frozen=True)
class Guests:
    """Those that one owner has started at one address."""

    services: Services
    caller: Caller
    image: str
    project: str | None
    # What tells this conversation from the owner's others: a name in the address, and the id of a chat.
    conversation: tuple[str, ...]

    @property
    def is_named(self) -> bool:
        return any(self.conversation)

    async def start(self, git: str, follows: str) -> Job:
        """A guest that only its id leads to."""
        return await self._submit(self._index("by id"), git=git, follows=follows)

    async def find(self, guest_id: str | None) -> Job | None:
        """With no id, the address's own guest, which may have ended."""
        if guest_id:
            job = await job_to_enter(self.services, self.caller, guest_id)
            if job.kind != "manual":
                raise ConflictError(f"That is the id of a {job.kind}, and not of a guest from start_guest.")
            return job
        # The id has probably been forgotten. A guess could be the guest of another conversation.
        if not self.is_named and not all(job.has_ended for job in await self._newest("by id", 20)):
            raise ConflictError("Send the guest_id that start_guest gave you, or call start_guest first.")
        return next(iter(await self._newest("own", 1)), None)

    async def start_after(self, last: Job | None) -> Job:
        """The address's next guest. Calls that come at the same time get the same one."""
        index = self._index("own")
        once = Once(f"mcp-guest:{index}", "", while_live=True)
        if last and not self.project and (self.is_named or last.reason is not Reason.COMPLETED):
            # If its files are gone, the address must still work.
            with suppress(InvalidRequestError):
                return await self._submit(index, follows=last.id, once=once)
        return await self._submit(index, once=once)

    async def _submit(self, index: str, git: str = "", follows: str = "", once: Once | None = None) -> Job:
        request = JobRequest.model_validate(
            {
                "manual": True,
                "image": self.image,
                "project": self.project,
                "source": {"git": git} if git else None,
                "follows": follows or None,
                "labels": LABELS,
            }
        )
        return await actions.submit(self.services, self.caller, request, once, index)

    async def _newest(self, which: Which, most: int) -> list[Job]:
        return (await self.services.store.jobs.page(chat=self._index(which), limit=most)).jobs

    def _index(self, which: Which) -> str:
        # Neither a chat's index nor an agent's conversation starts with a parenthesis.
        return repr((self.caller.owner, self.image, self.project, self.conversation, which))
