"""What people do to a job while it works: tell it something, visit it, have it finish, and hold it."""

import secrets

from guestyard.store.backend import Backend
from guestyard.store.jobs import digest
from guestyard.store.views import job_from_view, question_argument
from guestyard.types.jobs import Job, Message, Question


class Steering:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def tell(self, job_id: str, message: Message, once: str | None = None) -> Job:
        """A message with the same `once` as an earlier one is a retry, and changes nothing."""
        once_key = digest(once) if once else secrets.token_hex(16)
        return await self._job("tell", id=job_id, message=message.model_dump_json(), once_key=once_key)

    async def typing(self, job_id: str, question_id: str) -> Job:
        return await self._job("typing", id=job_id, question_id=question_id)

    async def finish(self, job_id: str) -> Job:
        return await self._job("finish", id=job_id)

    async def visit(self, job_id: str) -> Job:
        """Sees that a worker holds the job, which may yet be queued. Repeat it until the worker answers."""
        return await self._job("visit", id=job_id)

    async def call_worker(self, job_id: str, line: str) -> None:
        """A visit, for which the job's worker is to join this line."""
        await self._backend.run("connect", id=job_id, line=line)

    async def hold(self, job_id: str, why: str) -> Job:
        question = Question(id=secrets.token_hex(16), kind="operator", text=why)
        return await self._job("hold", id=job_id, question=question_argument(question))

    async def end_hold(self, job_id: str) -> Job:
        return await self._job("hold", id=job_id)

    async def _job(self, script: str, **arguments: object) -> Job:
        return job_from_view((await self._backend.run(script, **arguments))["job"])
