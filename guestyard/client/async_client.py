"""The asynchronous client."""

import asyncio
import io
import re
import tempfile
import time
import uuid
import warnings
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from guestyard.client.addresses import agent_path, job_path, present
from guestyard.client.connection import LONG_POLL_SECONDS, Connection
from guestyard.client.guest import AsyncGuest
from guestyard.client.local.files import OnProgress, explained, open_to_upload, replacing
from guestyard.client.local.packing import SourceLimits, check_archive, pack_folder
from guestyard.client.local.unpacking import Unpacked, unpack
from guestyard.client.looking_in import LookingIn
from guestyard.client.managing import Managing
from guestyard.client.manual_jobs import manual_job
from guestyard.common.retries import Outage
from guestyard.common.sse import read_sse
from guestyard.types.agents import Agent, AgentList
from guestyard.types.errors import ApiError
from guestyard.types.files import JobFiles
from guestyard.types.jobs import Event, Job
from guestyard.types.requests import ConfirmMode, Decision, Keep, Priority
from guestyard.types.spec import InputFile
from guestyard.types.text import storable
from guestyard.types.transcript import Transcript

_UPLOAD_LIMIT = re.compile(r"(\d+) MiB \(files\.upload_mb\)")

# An upload, its id, or a file to upload.
Upload = InputFile | str | Path


class AsyncClient(Managing, LookingIn):
    """`url` and `key` default to GUESTYARD_URL and GUESTYARD_KEY. A gateway key also needs a `user`.

    Once the API has answered, calls ride out an outage of up to `retry_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        user: str | None = None,
        retry_seconds: float = 120,
    ) -> None:
        self._api = Connection(url, key, user, retry_seconds)
        self.url, self.key = self._api.url, self._api.key

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._api.close()

    async def submit(
        self,
        task: str | None = None,
        *,
        script: str | None = None,
        calls: Sequence[Mapping[str, Any]] | None = None,
        manual: bool | None = None,
        image: str | None = None,
        project: str | None = None,
        files: Sequence[Upload] = (),
        source: Upload | Mapping[str, str] | None = None,
        follows: str | None = None,
        setup: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        network: str | Sequence[str] | None = None,
        model: str | None = None,
        confirm: ConfirmMode | None = None,
        unattended: bool | None = None,
        checks: Sequence[str] | None = None,
        result_schema: Mapping[str, Any] | None = None,
        plan: bool | None = None,
        keep: Keep | None = None,
        priority: Priority | None = None,
        limits: Mapping[str, float] | None = None,
        labels: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> Job:
        """`source` may be the `Path` of a folder or an archive, or `{"git": URL, "ref": NAME}`.

        `on_progress` follows each upload in turn.
        """
        if isinstance(source, Path):
            source = await self.upload_source(source, on_progress=on_progress)
        if isinstance(source, InputFile | str):
            source = {"upload": source if isinstance(source, str) else source.id}
        body = present(
            task=task,
            script=script,
            calls=calls,
            manual=manual,
            image=image,
            project=project,
            files=await self._upload_ids(files, on_progress),
            source=source,
            follows=follows,
            setup=setup,
            env=None if env is None else dict(env),
            secrets=dict(secrets) if secrets else None,
            network=network,
            model=model,
            confirm=confirm,
            unattended=unattended,
            checks=checks,
            result_schema=None if result_schema is None else dict(result_schema),
            plan=plan,
            keep=keep,
            priority=priority,
            limits=limits,
            labels=labels,
        )
        return await self._create("/v1/jobs", body, idempotency_key)

    def guest(
        self, *, save: bool = True, keep_alive: bool = True, **options: Any
    ) -> AbstractAsyncContextManager[AsyncGuest]:
        """A manual job for the length of a block. `options` are those of `submit`.

        Leaving the block saves the job's files and ends it. Without `save`, its files are discarded.
        Without `keep_alive`, the job also ends after `limits.idle_seconds` with no call.
        """
        return manual_job(
            self, partial(self.submit, manual=True, **options), save=save, keep_alive=keep_alive
        )

    def guest_of(self, job_id: str) -> AsyncGuest:
        """The guest of any job that has one, or is about to. The job goes on as it would have."""
        return AsyncGuest(self._api, job_id, job_path(job_id))

    async def replay(
        self, job_id: str, *, secrets: Mapping[str, str] | None = None, idempotency_key: str | None = None
    ) -> Job:
        """Run a job's recorded tool calls again, on a fresh guest, with no model and these secrets."""
        body = {"secrets": dict(secrets)} if secrets else None
        return await self._create(job_path(job_id, "/replay"), body, idempotency_key)

    async def get(self, job_id: str) -> Job:
        return Job.model_validate(await self._api.request("GET", job_path(job_id)))

    async def wait(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it is final, kept or has a question, or as it stands after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), LONG_POLL_SECONDS)
            job = Job.model_validate(
                await self._api.request("GET", job_path(job_id), params={"wait": seconds})
            )
            if job.has_ended or job.question or time.monotonic() >= deadline:
                return job

    async def cancel(self, job_id: str, *, discard: bool = False) -> Job:
        """The job saves its files once more before it ends, unless `discard` is set."""
        body = {"discard": True} if discard else None
        return Job.model_validate(await self._api.request("POST", job_path(job_id, "/cancel"), body=body))

    async def answer(
        self, job_id: str, question_id: str, text: str | None = None, *, decision: Decision | None = None
    ) -> Job:
        body = present(question_id=question_id, text=text, decision=decision)
        return Job.model_validate(await self._api.request("POST", job_path(job_id, "/answer"), body=body))

    async def typing(self, job_id: str, question_id: str) -> Job:
        """Say that a person is typing an answer, which pushes a confirmation's deadline back."""
        body = {"question_id": question_id}
        return Job.model_validate(await self._api.request("POST", job_path(job_id, "/typing"), body=body))

    async def tell(self, job_id: str, text: str, *, files: Sequence[Upload] = ()) -> Job:
        """Steer a job, or send a kept task back to work."""
        body = {"text": text, "files": await self._upload_ids(files)}
        return await self._create(job_path(job_id, "/messages"), body, None)

    async def finish(self, job_id: str) -> Job:
        """Have the job wrap up now, with a best-effort report. A kept job ends."""
        return Job.model_validate(await self._api.request("POST", job_path(job_id, "/finish")))

    async def hold(self, job_id: str, reason: str | None = None) -> Job:
        """Freeze a job until `release`. Both need an admin's key."""
        return Job.model_validate(
            await self._api.request("POST", job_path(job_id, "/hold"), body=present(reason=reason))
        )

    async def release(self, job_id: str) -> Job:
        return Job.model_validate(await self._api.request("POST", job_path(job_id, "/release")))

    async def transcript(self, job_id: str) -> Transcript:
        return Transcript.model_validate(await self._api.request("GET", job_path(job_id, "/transcript")))

    async def save_agent(self, name: str, /, **definition: Any) -> Agent:
        """Make or replace a saved agent, from the fields of `AgentDefinition`."""
        return Agent.model_validate(await self._api.request("PUT", agent_path(name), body=definition))

    async def agent(self, name: str) -> Agent:
        return Agent.model_validate(await self._api.request("GET", agent_path(name)))

    async def agents(self) -> AgentList:
        return AgentList.model_validate(await self._api.request("GET", "/v1/agents"))

    async def delete_agent(self, name: str) -> None:
        await self._api.request("DELETE", agent_path(name))

    async def run_agent(
        self,
        name: str,
        message: str,
        *,
        files: Sequence[Upload] = (),
        history: Sequence[Mapping[str, Any]] | None = None,
        conversation: str | None = None,
        idempotency_key: str | None = None,
    ) -> Job:
        ids = await self._upload_ids(files)
        body = present(message=message, files=ids, history=history, conversation=conversation)
        return await self._create(agent_path(name) + "/runs", body, idempotency_key)

    async def upload(
        self, path: str | Path, name: str | None = None, *, on_progress: OnProgress | None = None
    ) -> InputFile:
        with open_to_upload(Path(path), on_progress) as file:
            part = {"file": (storable(name or Path(path).name), file)}
            return InputFile.model_validate(await self._api.request("POST", "/v1/uploads", files=part))

    async def upload_source(
        self,
        path: str | Path,
        *,
        limits: SourceLimits | None = None,
        private: Sequence[Path] = (),
        on_progress: OnProgress | None = None,
        on_note: Callable[[str], None] = warnings.warn,
    ) -> InputFile:
        """Upload an archive, or pack and upload a folder, for a job's `source`.

        `on_note` is told of what was not sent, such as the older part of a history that is too large.
        The files in `private` are not sent, unless git tracks them.
        """
        path, limits = Path(path), limits or SourceLimits()
        if not path.is_dir():
            check_archive(path, limits)
            return await self.upload(path, on_progress=on_progress)
        while True:
            with tempfile.NamedTemporaryFile(prefix="guestyard-") as archive:
                notes = await asyncio.to_thread(pack_folder, path, archive, limits, private)
                try:
                    upload = await self.upload(archive.name, "source.tar.gz", on_progress=on_progress)
                    break
                except ApiError as error:
                    # This service takes less than we assumed, so pack again for the limit that it names.
                    named = _UPLOAD_LIMIT.search(error.detail)
                    if not named or int(named[1]) >= limits.upload_mb:
                        raise
                    limits = replace(limits, upload_mb=int(named[1]))
        for note in notes:
            on_note(note)
        return upload

    async def files(self, job_id: str) -> JobFiles:
        return JobFiles.model_validate(await self._api.request("GET", job_path(job_id, "/files")))

    async def download(
        self, job_id: str, path: str, target: str | Path, *, executable: bool = False, mode: int | None = None
    ) -> None:
        with replacing(Path(target), executable, mode=mode) as file:
            await self._api.fetch(job_path(job_id, f"/files/{quote(path, safe='', errors='replace')}"), file)

    async def download_zip(self, job_id: str, target: str | Path) -> None:
        await self._download(job_path(job_id, "/files.zip"), target)

    async def download_all(self, job_id: str, folder: str | Path) -> list[Path]:
        """Write the job's files in a folder, as `download_into` does, and return their paths."""
        done = await self.download_into(job_id, folder)
        return [Path(folder, name) for name in sorted(done.written + done.same + done.edited)]

    async def download_into(self, job_id: str, folder: str | Path, *, only_changed: bool = False) -> Unpacked:
        """Write the job's files in a folder, in place of any of the same path. Its other files stay.

        So does the folder's version of a file that was handed in, and that the job did not change.
        """
        while (job := await self.get(job_id)).saved:
            listing = await self.files(job_id)
            with explained("write in", Path(folder)), tempfile.TemporaryFile() as archive:
                await self._api.fetch(job_path(job_id, "/files.zip"), archive)
                # If the job has saved again meanwhile, the zip may not match the list.
                if not job.has_ended and (await self.get(job_id)).saved != job.saved:
                    continue
                handed_in = await self._handed_in(job, listing)
                if only_changed:
                    listing.files = [file for file in listing.files if file.changed or file.mode_changed]
                return await asyncio.to_thread(unpack, archive, listing, Path(folder), handed_in)
        return Unpacked()

    async def diff(self, job_id: str) -> bytes:
        """A patch for `git apply`, from the job's start to its last save. Empty if nothing changed."""
        patch = io.BytesIO()
        await self._api.fetch(job_path(job_id, "/diff"), patch)
        return patch.getvalue()

    async def download_diff(self, job_id: str, target: str | Path) -> None:
        await self._download(job_path(job_id, "/diff"), target)

    async def download_bundle(self, job_id: str, target: str | Path) -> None:
        """A bundle for `git clone` or `git fetch`. Its HEAD holds the job's last save."""
        await self._download(job_path(job_id, "/bundle"), target)

    async def events(self, job_id: str, after: int = 0) -> AsyncGenerator[Event, None]:
        """Every retained event once, in order, up to the final state. Reconnects as needed."""
        outage, was_final = Outage(), False
        async for attempt in self._api.attempts(outage):
            with attempt:
                while True:
                    headers = {"Last-Event-ID": str(after)}
                    async with self._api.open(
                        "GET", job_path(job_id, "/events"), headers=headers
                    ) as response:
                        outage.end()
                        async for data in read_sse(response.aiter_bytes()):
                            event = Event.model_validate_json(data)
                            after = event.id
                            yield event
                            if event.is_final:
                                return
                    # The stream closed early: the replica is stopping, or `after` is already the last event.
                    if was_final:
                        return
                    was_final = (await self.get(job_id)).has_ended

    async def _upload_ids(self, files: Sequence[Upload], on_progress: OnProgress | None = None) -> list[str]:
        sent = [
            await self.upload(each, on_progress=on_progress) if isinstance(each, Path) else each
            for each in files
        ]
        return [each if isinstance(each, str) else each.id for each in sent]

    async def _handed_in(self, job: Job, listing: JobFiles) -> set[str]:
        """The files that came from an upload or a source, and that no job has changed since."""
        unchanged = {file.path for file in listing.files if not file.changed}
        if job.source:
            return unchanged
        names = {file.name for file in job.files}
        if job.follows and unchanged - names:
            try:
                names |= await self._handed_in(await self.get(job.follows), await self.files(job.follows))
            except ApiError as error:
                # The earlier job may have expired.
                if error.status != 404:
                    raise
        return unchanged & names

    async def _create(self, path: str, body: object, idempotency_key: str | None) -> Job:
        # Always keyed, so that a retry after a lost reply makes no second job.
        headers = {"Idempotency-Key": quote(idempotency_key or uuid.uuid4().hex)}
        return Job.model_validate(await self._api.request("POST", path, body=body, headers=headers))
