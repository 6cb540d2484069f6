"""What is there once the jobs have ended and the faults are mended."""

import asyncio
import re
from contextlib import suppress

from tests.chaos.editions import WARM
from tests.chaos.layout import PATIENCE_SECONDS
from tests.chaos.webhooks import undelivered
from tests.rig.basics import until

# Keys that belong to the deployment, its owners and its warm guests, whose number the pool's check bounds.
STANDING = re.compile(
    r"meta|metrics|owners|ready|workers|worker-load|(instance|spare|guest|usage):.*|guests(:.*)?"
)


async def await_follow_ups(world, clients):
    """Until every webhook and release has had its last try. The checks tell if one has not."""

    async def look():
        await asyncio.sleep(0.5)
        if any(undelivered(world.history)):
            return False
        return not any("keeps trying" in (job.release_note or "") for job in await clients.jobs())

    with suppress(AssertionError):
        await until(look, PATIENCE_SECONDS)


async def note_leftovers(world, admin, *, expire):
    """Keys can be judged only once the jobs have expired, which removes their files too."""

    async def look():
        found[:] = [*await _guests(world, admin), *(_keys(world) if expire else ())]
        await asyncio.sleep(0.2 if found else 0)
        return not found

    found = []
    with suppress(AssertionError):
        await until(look, PATIENCE_SECONDS)
    for what in found:
        world.history.add("left_over", what=what)


async def _guests(world, admin):
    slots = (await admin.pool()).guests
    warm = {guest.id for guest in slots if guest.state == "warm"}
    names = [vm.config.get("name", "?") for pve in world.hypervisors for vm in pve.guests()]
    vms = {name.rpartition("-")[2] for name in names + world.sandboxes.names()}
    return [
        *(f"the slot of {guest.id}, {guest.state}" for guest in slots if guest.id not in warm & vms),
        *(f"the VM {name}" for name in vms - warm),
        *(f"the warm guest {name}" for name in sorted(warm)[WARM * len(world.hosts) :]),
    ]


def _keys(world):
    redis, key = world.redis.primary.client, world.yard.key
    # Retention ends now. Were it short from the start, a stalled client would lose its job.
    if expiries := [timer for timer in redis.zrange(key("timers"), 0, -1) if timer.startswith("expire:")]:
        redis.zadd(key("timers"), dict.fromkeys(expiries, 0), xx=True)
        return [f"{len(expiries)} jobs that do not expire"]
    names = [
        name for name in redis.scan_iter(count=1000) if not STANDING.fullmatch(name.removeprefix(key("")))
    ]
    left = [f"the key {name}" for name in names if redis.ttl(name) == -1]
    return left + [f"the ready entry {entry}" for entry in redis.xrange(key("ready"))]


def note_releases(world):
    for repository in _pages(world.gitea, "/repos/search", "data"):
        for release in _pages(world.gitea, f"/repos/{repository['full_name']}/releases"):
            text = " ".join(release[field] for field in ("tag_name", "name", "body"))
            world.history.add("release", url=release["html_url"], text=text, assets=len(release["assets"]))


def _pages(gitea, path, field=None):
    found = []
    for page in range(1, 1000):
        body = gitea.call("root", "GET", path, params={"page": page, "limit": 50}).raise_for_status().json()
        if not (items := body[field] if field else body):
            break
        found += items
    return found
