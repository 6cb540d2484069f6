"""Checks what publishing needs of Gitea, and creates nothing there."""

from collections.abc import AsyncIterator, Mapping

from guestyard.settings import KeySettings
from guestyard.settings.gitea import GiteaSettings
from guestyard.types.findings import Finding
from guestyard_worker.gitea.api import Api, GiteaError, open_api

_TOKEN_FIX = "Check gitea.url, and give gitea.token the scopes that docs/reference/gitea.md lists."


async def diagnose_gitea(settings: GiteaSettings, keys: Mapping[str, KeySettings]) -> AsyncIterator[Finding]:
    try:
        async with open_api(settings) as api:
            login = (await api.call("GET", "/user"))["login"]
            version = api.quote((await api.call("GET", "/version"))["version"])
            yield Finding("server", f"Version {version} takes the token as {login}'s.")
            yield await _repositories(api, login)
            yield await _attachments(api)
            for name, key in keys.items():
                yield await _reader(api, name, key)
    except GiteaError as error:
        yield Finding("server", str(error), fix=_TOKEN_FIX)


async def _repositories(api: Api, login: str) -> Finding:
    organization = api.settings.organization
    account = organization or login
    # With no name they create nothing, and Gitea looks at the token's scopes before it looks at the body.
    await api.call(
        "POST", f"/orgs/{account}/repos" if organization else "/user/repos", json={}, absent=[404, 422]
    )
    await api.call("POST", f"/repos/{account}/-/releases", json={}, absent=[404, 422])
    if organization:
        rights = await api.call("GET", f"/users/{login}/orgs/{organization}/permissions", absent=[403, 404])
        if not (rights and rights["can_create_repository"]):
            fix = f"Create {organization}, and put {login} in a team of it that may create repositories."
            return Finding("repositories", f"{login} cannot create one in {organization}.", fix=fix)
    return Finding("repositories", f"They go to {account}.")


async def _attachments(api: Api) -> Finding:
    limits = await api.call("GET", "/settings/attachment")
    if not limits["enabled"]:
        return Finding("zip", "Attachments are off.", fix="Set ENABLED = true under [attachment] in app.ini.")
    # The API does not tell the limit for releases.
    newer = "FILE_MAX_SIZE under [repository.release] in app.ini"
    older = f"A Gitea without that setting allows {limits['max_size']} MB"
    return Finding("zip", f"Attachments are on. The limit for one is {newer}. {older}.")


async def _reader(api: Api, name: str, key: KeySettings) -> Finding:
    subject = f"reader for keys.{name}"
    if key.gitea_by_email:
        if not await api.call("GET", "/users/search", params={"limit": 1}, absent=[403, 404]):
            fix = "Set DISABLE_USERS_PAGE = false under [service.explore] in app.ini."
            return Finding(subject, "Gitea does not let the token search for users.", fix=fix)
        return Finding(subject, "The Gitea user with the forwarded email address.")
    if key.gitea_user is None:
        setting = "gitea_by_email" if key.gateway else "gitea_user"
        return Finding(subject, f"None: without {setting}, its owners cannot open their releases.")
    if await api.call("GET", f"/users/{key.gitea_user}", absent=[404]):
        return Finding(subject, f"{key.gitea_user}.")
    fix = f"Create that user, or correct keys.{name}.gitea_user."
    return Finding(subject, f"Gitea has no user {key.gitea_user}.", fix=fix)
