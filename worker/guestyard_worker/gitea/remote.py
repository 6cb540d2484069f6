"""A project's repository in Gitea."""

import asyncio
from dataclasses import dataclass
from typing import Any

from guestyard.store.jobs import digest
from guestyard.types.jobs import Job
from guestyard_worker.gitea.api import Api, GiteaError

# Gitea redirects to a repository that was renamed or given away. That one is no longer ours to write.
_GONE = (301, 307, 404)


def repository_name(namespace: str, owner: str, project: str | None) -> str:
    """Hashed, because an owner's name is any text, and Gitea ignores case."""
    return f"{project}-{digest(namespace, owner, project)[:16]}"


async def account_of(api: Api) -> str:
    """The organization or the user that has the repositories."""
    return api.settings.organization or str((await api.call("GET", "/user"))["login"])


@dataclass(frozen=True)
class Remote:
    api: Api
    account: str
    name: str

    @classmethod
    async def of(cls, api: Api, namespace: str, job: Job) -> "Remote":
        return cls(api, await account_of(api), repository_name(namespace, job.owner, job.project))

    @property
    def git_url(self) -> str:
        return f"{self.api.settings.url}/{self.account}/{self.name}.git"

    async def call(self, method: str, path: str = "", **options: Any) -> Any:
        return await self.api.call(method, f"/repos/{self.account}/{self.name}{path}", **options)

    async def find(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = await self.call("GET", absent=_GONE)
        if found and not found["private"]:
            raise GiteaError(f"The repository {self.name} is public. Make it private again.")
        return found

    async def prepare(self, description: str) -> None:
        found = await self.find()
        if not found:
            place = f"/orgs/{self.account}/repos" if self.api.settings.organization else "/user/repos"
            wanted = {
                "name": self.name,
                "description": description,
                "private": True,
                "default_branch": "main",
            }
            found = await self.api.call("POST", place, json=wanted)
        if found and found["empty"] and found.get("has_actions"):
            # Or a workflow file that a guest wrote would run on Gitea's runners.
            await self.call("PATCH", json={"has_actions": False})

    async def wait_for_content(self) -> None:
        """Gitea takes note of a first push in the background, and refuses a release until then."""
        for _ in range(50):
            if not (await self.call("GET"))["empty"]:
                return
            await asyncio.sleep(0.2)
