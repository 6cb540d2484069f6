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
    os: Literal["linux"] = "linux"
    # A folder that `guestyard image build` made.
    template: LocalPath


class QemuSettings(InstanceSettings):
    provider: Literal["qemu"] = "qemu"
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
