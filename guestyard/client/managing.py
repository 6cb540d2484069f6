"""The client's methods for looking after a service: lists, deletion, usage, projects and the pool."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay

from guestyard.client.addresses import job_path, present, project_path, segment
from guestyard.client.connection import SLOW_WORK, Connection
from guestyard.client.local.files import replacing
from guestyard.types.errors import ApiError
from guestyard.types.files import ProjectFiles, ProjectList
from guestyard.types.guests import PoolStatus
from guestyard.types.jobs import Acceptance, JobPage, State
from guestyard.types.owners import Forgotten, UsageReport

FORGET_SECONDS = 600


class Managing:
    _api: Connection

    async def jobs(
        self,
        *,
        state: State | str | None = None,
        q: str | None = None,
        label: str | Sequence[str] | Mapping[str, str] | None = None,
        project: str | None = None,
        owner: str | None = None,
        acceptance: Acceptance | str | None = None,
        since: datetime | float | str | None = None,
        id_prefix: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> JobPage:
        """The jobs that pass every filter, newest first. `label` is a mapping, or one or more NAME=VALUE."""
        if isinstance(label, Mapping):
            label = [f"{name}={value}" for name, value in label.items()]
        params = present(
            state=state,
            q=q,
            label=label,
            project=project,
            owner=owner,
            acceptance=acceptance,
            since=since.timestamp() if isinstance(since, datetime) else since,
            id_prefix=id_prefix,
            cursor=cursor,
            limit=limit,
        )
        return JobPage.model_validate(await self._api.request("GET", "/v1/jobs", params=params))

    async def delete(self, job_id: str) -> None:
        """Remove a finished job for good, with its transcript and files."""
        await self._api.request("DELETE", job_path(job_id), timeout=SLOW_WORK)

    async def usage(self, *, owner: str | None = None, storage: bool = True) -> UsageReport:
        """The caller's own. An admin gets that of `owner`, or else of everyone."""
        params = present(owner=owner, storage=storage)
        return UsageReport.model_validate(
            await self._api.request("GET", "/v1/usage", params=params, timeout=SLOW_WORK)
        )

    async def forget(self, owner: str) -> Forgotten:
        """As an admin, cancel an owner's jobs and remove all of their data, for good."""
        # The API waits a while for the jobs to end, and answers 409 if they have not.
        is_stopping = retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 409)
        request = AsyncRetrying(retry=is_stopping, stop=stop_after_delay(FORGET_SECONDS), reraise=True)
        path = f"/v1/owners/{segment(owner)}"
        return Forgotten.model_validate(await request(self._api.request, "DELETE", path, timeout=SLOW_WORK))

    async def projects(self, *, owner: str | None = None, all_owners: bool = False) -> ProjectList:
        """Only an admin can name another `owner`, in any of the projects' methods, or `all_owners`."""
        params = present(owner=owner, all_owners=all_owners or None)
        return ProjectList.model_validate(await self._api.request("GET", "/v1/projects", params=params))

    async def project_files(self, name: str, *, owner: str | None = None) -> ProjectFiles:
        listing = await self._api.request("GET", project_path(name, "/files", owner))
        return ProjectFiles.model_validate(listing)

    async def download_project_file(
        self, name: str, path: str, target: str | Path, *, owner: str | None = None
    ) -> None:
        rest = f"/files/{quote(path, safe='', errors='replace')}"
        await self._download(project_path(name, rest, owner), target)

    async def download_project_zip(self, name: str, target: str | Path, *, owner: str | None = None) -> None:
        await self._download(project_path(name, "/files.zip", owner), target)

    async def download_project_bundle(
        self, name: str, target: str | Path, *, owner: str | None = None
    ) -> None:
        await self._download(project_path(name, "/bundle", owner), target)

    async def delete_project(self, name: str, *, owner: str | None = None) -> None:
        await self._api.request("DELETE", project_path(name, "", owner))

    async def delete_project_history(self, name: str, *, owner: str | None = None) -> None:
        """Keep the project's files, and drop its earlier saves."""
        await self._api.request("DELETE", project_path(name, "/history", owner), timeout=SLOW_WORK)

    async def pool(self) -> PoolStatus:
        return PoolStatus.model_validate(await self._api.request("GET", "/v1/pool"))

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
        body = present(owner=owner, instance=instance)
        return int((await self._api.request("POST", "/v1/pool/cancel", body=body))["cancelled"])

    async def _lever(self, *parts: str, body: object = None) -> PoolStatus:
        return PoolStatus.model_validate(
            await self._api.request("POST", "/v1/pool/" + "/".join(map(segment, parts)), body=body)
        )

    async def _download(self, path: str, target: str | Path) -> None:
        with replacing(Path(target)) as file:
            await self._api.fetch(path, file)
