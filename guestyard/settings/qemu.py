"""Settings of the `qemu` provider."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from guestyard.settings.fields import LocalPath, Name
from guestyard.settings.instances import InstanceSettings, LocalImage


def default_template(image: str) -> Path:
    """From the settings' folder. Not under `data_dir`, which a one-shot run replaces."""
    return Path("images", image)


class QemuImage(LocalImage):
    """An image of the `qemu` provider."""

    os: Literal["linux"] = "linux"
    """This provider runs only Linux guests."""
    template: LocalPath
    """The folder that `guestyard image build` made. Default: `images/IMAGE`, beside the settings file."""


class QemuSettings(InstanceSettings):
    """Guests are VMs on the worker's host. With no `images`, there is one called `ubuntu`. See
    docs/reference/qemu.md."""

    provider: Literal["qemu"] = "qemu"
    """Selects this provider. Default: required."""
    images: Mapping[Name, QemuImage] = Field({"ubuntu": {}}, validate_default=True)

    @field_validator("images", mode="before")
    @classmethod
    def _default_templates(cls, images: object) -> object:
        if not isinstance(images, Mapping):
            return images
        return {
            name: {"template": default_template(name), **image} if isinstance(image, Mapping) else image
            for name, image in images.items()
        }
