"""Settings of the `sandbox` provider."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from guestyard.settings.fields import Name, Positive
from guestyard.settings.instances import ImageSettings, InstanceSettings


class SandboxImage(ImageSettings):
    # It shares the host's kernel, and has no screen.
    os: Literal["linux"] = "linux"
    desktop: Literal[False] = False
    memory_mb: Annotated[Positive, Field(ge=64)] = 2048
    processes: Annotated[Positive, Field(ge=16)] = 256
    disk_mb: Positive = 1024


class SandboxSettings(InstanceSettings):
    provider: Literal["sandbox"] = "sandbox"
    isolation: bool = True
    images: Mapping[Name, SandboxImage] = {"ubuntu": SandboxImage()}
