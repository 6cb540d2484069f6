"""Settings of the `sandbox` provider."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from guestyard.settings.fields import LocalFile, Name, Positive, comma_list
from guestyard.settings.instances import InstanceSettings, LocalImage
from guestyard.types.network import NetworkRule

# A mount must not cover any of these, nor lie inside the first four.
_GUESTS_OWN = (
    "/proc",
    "/dev",
    "/project",
    "/run/guestyard",
    "/etc/guestyard",
    "/tmp",
    "/var/tmp",
    "/home/agent",
)


def _mountable(given: Path) -> Path:
    path = Path(os.path.normpath(given))
    for own in _GUESTS_OWN:
        if Path(own).is_relative_to(path) or (own in _GUESTS_OWN[:4] and path.is_relative_to(own)):
            raise ValueError(f"{path} cannot be mounted, because a sandbox has its own {own}")
    return path


class SandboxImage(LocalImage):
    """An image of the `sandbox` provider."""

    os: Literal["linux"] = "linux"
    """A sandbox shares the host's kernel, so it is always Linux."""
    desktop: Literal[False] = False
    """A sandbox has no screen."""
    memory_mb: Annotated[Positive, Field(ge=64)] = 2048
    """The memory limit of all of a guest's processes together, in MiB. `/dev/shm` may hold a quarter as much
    again."""
    processes: Annotated[Positive, Field(ge=16)] = 256
    """The most processes and threads in one guest."""
    disk_mb: Positive = 1024
    """The size limit of all of a guest's files together, in MiB. They are held in the host's memory, in
    addition to `memory_mb`."""
    mounts: Annotated[
        list[Annotated[LocalFile, AfterValidator(_mountable)]], BeforeValidator(comma_list)
    ] = []
    """Folders or files of the host that guests see, read-only and at the same paths."""


class SandboxSettings(InstanceSettings):
    """Guests are bubblewrap sandboxes on the worker's host. With no `images`, there is one called `ubuntu`.
    See docs/reference/sandbox.md."""

    provider: Literal["sandbox"] = "sandbox"
    """Selects this provider. Default: required."""
    isolation: bool = True
    """If false, commands run directly on the host as the worker's user, as with `--no-isolation`."""
    images: Mapping[Name, SandboxImage] = {"ubuntu": SandboxImage()}

    def network_refusal(self, image: str, rule: NetworkRule | None) -> str | None:
        if self.isolation or (rule is None and self.images[image].network == "internet"):
            return super().network_refusal(image, rule)
        return (
            "Without isolation, commands have all of the host's network, so no network rule can be enforced. "
            "Turn isolation on, or give neither the job nor its image a rule."
        )
