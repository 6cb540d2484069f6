"""Where a new job's files and words come from: a source, or an earlier job."""

from collections.abc import Awaitable, Callable
from contextlib import closing

from guestyard.blobs import BlobMissingError
from guestyard.saves.expiry import remove_job
from guestyard.saves.sources import SourceError, check_source
from guestyard.saves.workspace import Workspace, in_thread
from guestyard.store.jobs import new_job_id
from guestyard.types.agents import MAX_PAST_MESSAGES
from guestyard.types.errors import (
    GuestyardError,
    InvalidRequestError,
    JobNotFoundError,
    StoreUnavailableError,
)
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks
from guestyard.types.requests import JobRequest
from guestyard.types.spec import JobSpec, PastMessage
from guestyard.types.text import clip
from guestyard_api.jobs.pasted_secrets import hidden
from guestyard_api.web.auth import Caller, find_job
from guestyard_api.web.services import Services

# A line of jobs forgets its oldest messages beyond this, since every job stores them all again.
MAX_HISTORY_CHARACTERS = 200_000
_SCRIPT_CHARACTERS = 2000
_INHERITED = ("image", "setup", "env", "network")


async def check_upload(services: Services, caller: Caller, upload_id: str) -> None:
    """Now, so that nobody waits in the queue to learn that their archive is refused."""
    await services.store.uploads.resolve(caller.owner, [upload_id], "source.upload")
    async with services.heavy_work:
        with closing(Workspace(services.settings)) as workspace:
            file = workspace.folder / "source"
            await services.blobs.uploads.download(upload_id, file)
            try:
                await in_thread(check_source, file, services.settings.files)
            except SourceError as error:
                raise InvalidRequestError("source", str(error)) from None


async def followed_job(services: Services, caller: Caller, request: JobRequest) -> Job | None:
    if request.follows is None:
        return None
    if request.source:
        raise InvalidRequestError("source", "a job that follows another starts from its files; send only one")
    try:
        job = await find_job(services, caller, request.follows)
    except JobNotFoundError:
        job = None
    if job is None or job.owner != caller.owner:
        raise InvalidRequestError("follows", "you have no job with this id, or it has expired")
    if job.is_kept:
        raise InvalidRequestError("follows", "that job is kept; finish it first, or send a task a message")
    if not job.state.is_final:
        raise InvalidRequestError("follows", f"that job is still {job.state}; wait until it has ended")
    return job


def inheriting(request: JobRequest, followed: Job | None) -> JobRequest:
    """With the followed job's value for each of these fields that it leaves out. Secrets never pass on."""
    if followed is None:
        return request
    left_out = (name for name in _INHERITED if name not in request.model_fields_set)
    return request.model_copy(update={name: getattr(followed, name) for name in left_out})


async def submit_after(
    services: Services,
    followed: Job | None,
    spec: JobSpec,
    submit: Callable[[str], Awaitable[Job]],
    masks: Masks,
) -> Job:
    """Gives `spec` the files and the words of the job that it follows. `submit` gets the new job's id."""
    job_id, stores = new_job_id(), services.saves.stores
    if followed is None:
        return await submit(job_id)
    spec.follows, spec.history = followed.id, [hidden(each, masks) for each in _words_of(followed)]
    # A job that never started passes on what it would have started from.
    spec.inherits = (await services.saves.opened(followed)).saved or followed.inherits
    is_lent = followed.run_as not in (None, followed.owner, spec.run_as)
    if is_lent and spec.inherits and spec.inherits.holds_secrets:
        why = "that run's files hold a secret of the agent's author, so only the agent can go on from them"
        raise InvalidRequestError("conversation" if spec.conversation else "follows", why)
    if not spec.inherits:
        spec.source = spec.source or followed.source
        return await submit(job_id)
    spec.source = None
    try:
        # From here on its files stay for the new job, however long that waits.
        needed = (await stores.manifest(spec.inherits.id)).stores
        await stores.borrow(stores.job(job_id), stores.job(followed.id), needed)
        job = await submit(job_id)
    except GuestyardError as error:
        # Without Redis's answer, the job may have been made all the same.
        if not isinstance(error, StoreUnavailableError):
            await remove_job(services.blobs, job_id)
        if isinstance(error, BlobMissingError):
            raise InvalidRequestError("follows", "that job's files are no longer in the blob store") from None
        raise
    if job.id != job_id:
        await remove_job(services.blobs, job_id)
    return job


def _words_of(job: Job) -> list[PastMessage]:
    messages = list(job.history)
    # A task that was declined, or never ran, was not said to the agent.
    if job.started_at:
        script = job.script and f"Run this script:\n{clip(job.script, _SCRIPT_CHARACTERS)}"
        other = (
            "Give me a machine. I will work in it myself." if job.manual else "Replay recorded tool calls."
        )
        asked = job.task or script or other
        messages += [
            PastMessage(role="user", text=asked),
            PastMessage(role="assistant", text=job.report or "(No report.)"),
        ]
    return _latest(messages)


def _latest(messages: list[PastMessage]) -> list[PastMessage]:
    messages = messages[-MAX_PAST_MESSAGES:]
    while sum(len(message.text) for message in messages) > MAX_HISTORY_CHARACTERS:
        messages = messages[2:]
    return messages
