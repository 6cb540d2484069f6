"""The asynchronous client."""

import asyncio
import json
import os
import tempfile
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import quote

import httpx

from guestyard.agents import Agent, AgentList
from guestyard.errors import ApiError, SetupError, UnreachableError
from guestyard.files import JobFiles
from guestyard.guests import PoolStatus
from guestyard.http import open_http
from guestyard.jobs import Event, InputFile, Job, JobPage, State
from guestyard.local_files import explained, open_to_upload, replacing, unzip
from guestyard.requests import ConfirmMode, Decision
from guestyard.sse import read_sse
from guestyard.text import one_line, storable, without_login
from guestyard.transcript import Transcript

DEFAULT_URL = "http://127.0.0.1:8400"
_LONG_POLL_SECONDS = 30
_PASSING_STATUSES = (502, 503, 504)

# An upload, its id, or a file to upload.
Upload = InputFile | str | Path


class _Patience:
    """Waits between retries, until an outage has lasted too long."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    async def wait_or_raise(self, error: ApiError | UnreachableError) -> None:
        self._since = self._since or time.monotonic()
        lasted = time.monotonic() - self._since
        if lasted >= self._seconds or (isinstance(error, ApiError) and error.status not in _PASSING_STATUSES):
            raise error
        await asyncio.sleep(min(0.1 + lasted / 4, 2))


class AsyncClient:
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
        self.url = url or os.environ.get("GUESTYARD_URL") or DEFAULT_URL
        key = (key or os.environ.get("GUESTYARD_KEY", "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise SetupError("An API key in printable ASCII is needed. Pass one, or set GUESTYARD_KEY.")
        headers = {"Authorization": f"Bearer {key}".encode()}
        if user:
            headers["X-Guestyard-User"] = user.encode()
        try:
            # Streams carry a ping every 15 s, so a longer silence is a dead connection.
            self._http = open_http(
                base_url=self.url,
                headers=[(name.encode(), value) for name, value in headers.items()],
                timeout=httpx.Timeout(_LONG_POLL_SECONDS + 15, connect=5),
            )
        except httpx.InvalidURL:
            raise SetupError(f"The API's URL should look like {DEFAULT_URL}.") from None
        self._retry_seconds = retry_seconds
        self._has_answered = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def submit(
        self,
        task: str | None = None,
        *,
        script: str | None = None,
        calls: Sequence[Mapping[str, Any]] | None = None,
        image: str | None = None,
        project: str | None = None,
        files: Sequence[Upload] = (),
        model: str | None = None,
        confirm: ConfirmMode | None = None,
        unattended: bool | None = None,
        checks: Sequence[str] | None = None,
        plan: bool | None = None,
        limits: Mapping[str, float] | None = None,
        labels: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Job:
        body = _present(
            task=task,
            script=script,
            calls=calls,
            image=image,
            project=project,
            files=await self._upload_ids(files),
            model=model,
            confirm=confirm,
            unattended=unattended,
            checks=checks,
            plan=plan,
            limits=limits,
            labels=labels,
        )
        return await self._create("/v1/jobs", body, idempotency_key)

    async def replay(self, job_id: str, *, idempotency_key: str | None = None) -> Job:
        """Run a job's recorded tool calls again, on a fresh guest and with no model."""
        return await self._create(_path(job_id, "/replay"), None, idempotency_key)

    async def get(self, job_id: str) -> Job:
        return Job.model_validate(await self._request("GET", _path(job_id)))

    async def wait(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it is final or has an open question, or as it stands after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), _LONG_POLL_SECONDS)
            job = Job.model_validate(await self._request("GET", _path(job_id), params={"wait": seconds}))
            if job.state.is_final or job.question or time.monotonic() >= deadline:
                return job

    async def jobs(
        self, *, state: State | str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> JobPage:
        params = _present(state=state, cursor=cursor, limit=limit)
        return JobPage.model_validate(await self._request("GET", "/v1/jobs", params=params))

    async def cancel(self, job_id: str) -> Job:
        return Job.model_validate(await self._request("POST", _path(job_id, "/cancel")))

    async def answer(
        self, job_id: str, question_id: str, text: str | None = None, *, decision: Decision | None = None
    ) -> Job:
        body = _present(question_id=question_id, text=text, decision=decision)
        return Job.model_validate(await self._request("POST", _path(job_id, "/answer"), body=body))

    async def tell(self, job_id: str, text: str, *, files: Sequence[Upload] = ()) -> Job:
        """Steer a job."""
        body = {"text": text, "files": await self._upload_ids(files)}
        return await self._create(_path(job_id, "/messages"), body, None)

    async def finish(self, job_id: str) -> Job:
        """Have the job wrap up now, with a best-effort report."""
        return Job.model_validate(await self._request("POST", _path(job_id, "/finish")))

    async def hold(self, job_id: str, reason: str | None = None) -> Job:
        """Freeze a job until `release`. Both need an admin's key."""
        return Job.model_validate(
            await self._request("POST", _path(job_id, "/hold"), body=_present(reason=reason))
        )

    async def release(self, job_id: str) -> Job:
        return Job.model_validate(await self._request("POST", _path(job_id, "/release")))

    async def transcript(self, job_id: str) -> Transcript:
        return Transcript.model_validate(await self._request("GET", _path(job_id, "/transcript")))

    async def save_agent(self, name: str, /, **definition: Any) -> Agent:
        """Make or replace a saved agent, from the fields of `AgentDefinition`."""
        return Agent.model_validate(await self._request("PUT", _agent_path(name), body=definition))

    async def agent(self, name: str) -> Agent:
        return Agent.model_validate(await self._request("GET", _agent_path(name)))

    async def agents(self) -> AgentList:
        return AgentList.model_validate(await self._request("GET", "/v1/agents"))

    async def delete_agent(self, name: str) -> None:
        await self._request("DELETE", _agent_path(name))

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
        body = _present(message=message, files=ids, history=history, conversation=conversation)
        return await self._create(_agent_path(name) + "/runs", body, idempotency_key)

    async def upload(self, path: str | Path, name: str | None = None) -> InputFile:
        with open_to_upload(Path(path)) as file:
            part = {"file": (storable(name or Path(path).name), file)}
            return InputFile.model_validate(await self._request("POST", "/v1/uploads", files=part))

    async def files(self, job_id: str) -> JobFiles:
        return JobFiles.model_validate(await self._request("GET", _path(job_id, "/files")))

    async def download(self, job_id: str, path: str, target: str | Path, *, executable: bool = False) -> None:
        with replacing(Path(target), executable) as file:
            await self._fetch(_path(job_id, f"/files/{quote(path, safe='', errors='replace')}"), file)

    async def download_zip(self, job_id: str, target: str | Path) -> None:
        with replacing(Path(target)) as file:
            await self._fetch(_path(job_id, "/files.zip"), file)

    async def download_all(self, job_id: str, folder: str | Path) -> list[Path]:
        """Write the job's files in a folder, in place of any of the same path. Its other files stay."""
        if (await self.get(job_id)).saved is None:
            return []
        with explained("write in", Path(folder)), tempfile.TemporaryFile() as archive:
            await self._fetch(_path(job_id, "/files.zip"), archive)
            return await asyncio.to_thread(unzip, archive, Path(folder))

    async def pool(self) -> PoolStatus:
        return PoolStatus.model_validate(await self._request("GET", "/v1/pool"))

    async def pause(self) -> PoolStatus:
        """Admit no job until `resume`. This and the next five need an admin's key."""
        return await self._lever("pause")

    async def resume(self, instance: str | None = None) -> PoolStatus:
        return await (self._lever("instances", instance, "resume") if instance else self._lever("resume"))

    async def drain(self, instance: str) -> PoolStatus:
        return await self._lever("instances", instance, "drain")

    async def purge(self, instance: str, deployment: str) -> PoolStatus:
        return await self._lever("instances", instance, "purge", body={"deployment": deployment})

    async def release_slot(self, guest_id: str) -> PoolStatus:
        return await self._lever("guests", guest_id, "release")

    async def cancel_all(self, *, owner: str | None = None, instance: str | None = None) -> int:
        body = _present(owner=owner, instance=instance)
        return int((await self._request("POST", "/v1/pool/cancel", body=body))["cancelled"])

    async def events(self, job_id: str, after: int = 0) -> AsyncGenerator[Event, None]:
        """Every retained event once, in order, up to the final state. Reconnects as needed."""
        patience = _Patience(self._retry_seconds)
        was_final = False
        while True:
            try:
                headers = {"Last-Event-ID": str(after)}
                async with self._open("GET", _path(job_id, "/events"), headers=headers) as response:
                    patience.reset()
                    async for data in read_sse(response.aiter_bytes()):
                        event = Event.model_validate_json(data)
                        after = event.id
                        yield event
                        if event.is_final:
                            return
                # The stream closed early: the replica is stopping, or `after` is already the last event.
                if was_final:
                    return
                was_final = (await self.get(job_id)).state.is_final
            except (ApiError, UnreachableError) as error:
                await self._bear(error, patience)

    async def _upload_ids(self, files: Sequence[Upload]) -> list[str]:
        sent = [await self.upload(each) if isinstance(each, Path) else each for each in files]
        return [each if isinstance(each, str) else each.id for each in sent]

    async def _fetch(self, path: str, target: BinaryIO) -> None:
        patience = _Patience(self._retry_seconds)
        while True:
            target.seek(0)
            target.truncate()
            try:
                async with self._open("GET", path) as response:
                    async for chunk in response.aiter_bytes():
                        target.write(chunk)
                return
            except (ApiError, UnreachableError) as error:
                await self._bear(error, patience)

    async def _lever(self, *parts: str, body: object = None) -> PoolStatus:
        return PoolStatus.model_validate(
            await self._request("POST", "/v1/pool/" + "/".join(map(_segment, parts)), body=body)
        )

    async def _create(self, path: str, body: object, idempotency_key: str | None) -> Job:
        # Always keyed, so that a retry after a lost reply makes no second job.
        headers = {"Idempotency-Key": quote(idempotency_key or uuid.uuid4().hex)}
        return Job.model_validate(await self._request("POST", path, body=body, headers=headers))

    async def _request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        patience = _Patience(self._retry_seconds)
        content = None if body is None else json.dumps(body)
        while True:
            try:
                async with self._open(method, path, content=content, **options) as response:
                    return None if response.status_code == 204 else json.loads(await response.aread())
            except (ApiError, UnreachableError) as error:
                await self._bear(error, patience)
            except ValueError:
                raise UnreachableError(f"{without_login(self.url)} is not a Guestyard API.") from None

    async def _bear(self, error: ApiError | UnreachableError, patience: _Patience) -> None:
        # A wrong URL should fail at once.
        if not self._has_answered:
            raise error
        await patience.wait_or_raise(error)

    @asynccontextmanager
    async def _open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise _api_error(response.status_code, await response.aread())
                self._has_answered = True
                yield response
        except httpx.TransportError as error:
            why = str(error) or type(error).__name__
            raise UnreachableError(f"Cannot reach the API at {without_login(self.url)}: {why}") from None


def _segment(name: str) -> str:
    # These would make the path that of another route.
    if not name.strip(" ."):
        raise ApiError(404, f"Nothing has the name or id {name!r}.")
    return quote(name.strip(), safe="", errors="replace")


def _path(job_id: str, rest: str = "") -> str:
    return f"/v1/jobs/{_segment(job_id)}{rest}"


def _agent_path(name: str) -> str:
    return f"/v1/agents/{_segment(name)}"


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _api_error(status: int, body: bytes) -> ApiError:
    try:
        problem = json.loads(body)
        return ApiError(status, str(problem["detail"]), problem.get("field"))
    except (ValueError, KeyError, TypeError):
        return ApiError(status, f"HTTP {status}: {one_line(body.decode(errors='replace'), 200)}")
