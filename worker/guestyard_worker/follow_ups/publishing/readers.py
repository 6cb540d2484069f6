"""Finds a job's owner in Gitea, and lets them into their repository."""

from guestyard.settings import KeySettings
from guestyard_worker.gitea.api import Api, GiteaError
from guestyard_worker.gitea.remote import Remote

SEARCH_PAGES = 20


async def admit_owner(remote: Remote, key: KeySettings | None, email: str | None) -> str | None:
    """Says why not, if that cannot be done. It is no reason to publish nothing."""
    try:
        why = await _admit(remote, key, email)
    except GiteaError as error:
        # Gitea answers 500 for an account that is not activated.
        if error.status is None or error.status > 500:
            raise
        why = str(error)
    return why and f"You could not be given access to the release. {why}"


async def _admit(remote: Remote, key: KeySettings | None, email: str | None) -> str | None:
    user = key.gitea_user if key else None
    if key and key.gitea_by_email:
        if not email:
            return "The gateway forwarded no email address."
        if not (user := await _user_with_email(remote.api, email)):
            return "No user in Gitea shows your email address."
    if not user:
        return "The job's key has neither gitea_user nor gitea_by_email."
    path = f"/collaborators/{user}"
    # A collaborator keeps the permission that they have.
    if user.lower() != remote.account.lower() and not await remote.call("GET", path, absent=[404]):
        await remote.call("PUT", path, json={"permission": remote.api.settings.permission})
    return None


async def _user_with_email(api: Api, email: str) -> str | None:
    # The search also matches names and parts of addresses, which anybody can choose.
    for page in range(1, SEARCH_PAGES + 1):
        users = (await api.call("GET", "/users/search", params={"q": email, "page": page}))["data"]
        for user in users:
            # As bytes, so that no letter outside ASCII can pass for one within.
            if user["email"].encode().lower() == email.encode().lower():
                return str(user["login"])
        if not users:
            break
    return None
