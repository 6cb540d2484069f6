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
    # It shares the host's kernel, and has no screen.
    os: Literal["linux"] = "linux"
    desktop: Literal[False] = False
    memory_mb: Annotated[Positive, Field(ge=64)] = 2048
    processes: Annotated[Positive, Field(ge=16)] = 256
    disk_mb: Positive = 1024
    # The host's folders or files, shown read-only at the same paths.
    mounts: Annotated[
        list[Annotated[LocalFile, AfterValidator(_mountable)]], BeforeValidator(comma_list)
    ] = []


class SandboxSettings(InstanceSettings):
    provider: Literal["sandbox"] = "sandbox"
    isolation: bool = True
    images: Mapping[Name, SandboxImage] = {"ubuntu": SandboxImage()}

    def network_refusal(self, image: str, rule: NetworkRule | None) -> str | None:
        if self.isolation or (rule is None and self.images[image].network == "internet"):
            return super().network_refusal(image, rule)
        return (
            "Without isolation, commands have all of the host's network, so no network rule can be enforced. "
            "Turn isolation on, or give neither the job nor its image a rule."
        )
