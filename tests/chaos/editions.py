"""A seed's settings files. Each edition adds a model, an image and an instance, and changes every cap."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.chaos.layout import LEASE_SECONDS
from tests.chaos.workload import HOOKED, OWNERS, UNUSED_SECONDS
from tests.rig.deployment import secret

# Editions take these in turn. Each is low enough to be reached.
CAPS = [
    {"deployment": 24, "instance": 14, "rare": 3, "owner": 7},
    {"deployment": 20, "instance": 10, "rare": 2, "owner": 6},
]
# The cap of each added instance, and the warm guests of each first one.
ANNEX_GUESTS = 2
WARM = 1


@dataclass(frozen=True)
class Edition:
    # Of the model and the image that it adds.
    name: str
    file: Path
    number: int


class Editions:
    """Nothing is ever taken away, so a job can always be run by a worker that has the newest edition."""

    def __init__(self, world):
        self._world = world
        self._count = 0
        self.previous = self.newest = None

    def write(self):
        """The next edition. Its caps may be in force from now on."""
        world, number = self._world, self._count
        self._count += 1
        caps, added = CAPS[number % 2], [f"new-{n}" for n in range(1, number + 1)]
        instances = self._instances(caps, added)
        model = {"base_url": world.model.url, "silence_seconds": 4}
        world.yard.configure(
            limits={"guests": caps["deployment"], "guests_per_owner": caps["owner"]},
            models={name: model | {"name": name} for name in ["default", *added]},
            instances=instances,
        )
        world.history.add(
            "caps",
            deployment=caps["deployment"],
            owner=caps["owner"],
            project=1,
            instances={name: table["max_guests"] for name, table in instances.items()},
            images={"rare": caps["rare"]},
        )
        file = shutil.copy(world.yard.config, world.folder / f"edition-{number}.toml")
        return Edition(f"new-{number}", file, number)

    def adopt(self, edition):
        """Once a process has started with it."""
        self.previous, self.newest = self.newest, edition

    def _instances(self, caps, added):
        images = {"common": {"warm": WARM}, "rare": {"max_guests": caps["rare"]}}
        north, south = self._world.hosts.values()
        tables = {
            "north": north.table(caps["instance"], images | {name: {} for name in added}),
            "south": south.table(caps["instance"], images),
        }
        for name in added:
            tables[f"annex-{name}"] = self._world.sandboxes.table(ANNEX_GUESTS, {"common": {}, name: {}})
        return tables


def common_settings(world):
    """What all editions share."""
    keys = {owner: {"secret": secret(owner)} for owner in OWNERS}
    for owner in HOOKED:
        keys |= world.receiver.key(owner)
    unused = {"idle_seconds": UNUSED_SECONDS, "keep_seconds": UNUSED_SECONDS}
    settings = {
        "worker": {"lease_seconds": LEASE_SECONDS, "max_jobs": 12},
        "limits": {"stop_seconds": 5, "question_seconds": 10, "hold_seconds": 30} | unused,
        "confirm": {"pickup_seconds": 2, "answer_seconds": 8},
        "keys": keys,
        "blobs": world.blobs,
    }
    return settings | ({"gitea": world.gitea.settings(wait_seconds=5)} if world.gitea else {})
