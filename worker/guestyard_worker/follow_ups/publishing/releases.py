"""Makes one release with one asset, however many tries there are and wherever each stops.

Gitea keeps tags unique, but takes any number of assets of one name. So only the try that created a release
uploads to it. A later try replaces a release that has no asset, and the new one has a new id, so an upload
that a stale worker still has under way cannot land in it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from guestyard_worker.follow_ups.tries import Done
from guestyard_worker.gitea.api import GiteaError
from guestyard_worker.gitea.remote import Remote

# Too large, or of a type that Gitea's settings do not allow.
_ASSET_REFUSED = (400, 413, 422)


@dataclass(frozen=True)
class Release:
    tag: str
    commit: str
    title: str
    notes: str
    is_partial: bool
    asset: Path


async def make_release(remote: Remote, release: Release, confirm: Callable[[], Awaitable[None]]) -> Done:
    """`confirm` raises if a newer try has begun, whose release must not be taken for an abandoned one."""
    found = await remote.call("GET", f"/releases/tags/{release.tag}", absent=[404])
    if found and found["assets"]:
        return Done(found["html_url"])
    await confirm()
    if found:
        await remote.call("DELETE", f"/releases/{found['id']}", absent=[404])
    # While the tag lives, Gitea would use the old id again. It refuses to delete the tag of a release.
    await remote.call("DELETE", f"/tags/{release.tag}", absent=[404])
    wanted = {
        "tag_name": release.tag,
        "target_commitish": release.commit,
        "name": release.title,
        "body": release.notes,
        "prerelease": release.is_partial,
    }
    made = await remote.call("POST", "/releases", json=wanted)
    return Done(made["html_url"], await _attach(remote, made["id"], release.asset))


async def _attach(remote: Remote, release_id: int, asset: Path) -> str | None:
    with asset.open("rb") as file:
        form = {"attachment": (asset.name, file, "application/zip")}
        try:
            await remote.call(
                "POST", f"/releases/{release_id}/assets", params={"name": asset.name}, files=form
            )
        except GiteaError as error:
            if error.status not in _ASSET_REFUSED:
                raise
            return f"The release has no zip. {error}"
    return None
