"""Deletes the repositories of an owner who has been forgotten. It is safe to repeat."""

import itertools
import json
from datetime import datetime
from typing import Any

from guestyard.saves.projects import Projects
from guestyard.settings import Settings
from guestyard.store.follow_ups import FollowUp
from guestyard_worker.follow_ups.tries import Done
from guestyard_worker.gitea.api import Api, GiteaError, open_api
from guestyard_worker.gitea.remote import Remote, account_of, repository_name


async def remove_repositories(settings: Settings, projects: Projects, follow_up: FollowUp) -> Done:
    """Also those of projects that were deleted earlier, which only Gitea still knows."""
    if settings.gitea is None:
        raise GiteaError("The worker's settings have no [gitea].")
    data = json.loads(follow_up.data)
    owner = data["owner"]
    async with open_api(settings.gitea) as api:
        account = await account_of(api)
        for repository in await _repositories(api, account):
            name = repository["name"]
            project = name.rpartition("-")[0]
            if name != repository_name(settings.namespace, owner, project):
                continue
            # What a release makes too late stays empty, since the job's files are gone.
            if data["only_empty"] and not repository["empty"]:
                continue
            # The owner may have come back since, and begun a project of the same name.
            is_newer = (
                datetime.fromisoformat(repository["created_at"]).timestamp() >= follow_up.created_at // 1000
            )
            if not (is_newer and project in await projects.names(owner)):
                await Remote(api, account, name).call("DELETE", absent=(404,))
    return Done()


async def _repositories(api: Api, account: str) -> list[dict[str, Any]]:
    place = f"/orgs/{account}/repos" if api.settings.organization else f"/users/{account}/repos"
    found: list[dict[str, Any]] = []
    for page in itertools.count(1):
        if not (listed := await api.call("GET", place, params={"page": page, "limit": 50})):
            break
        found += listed
    return found
