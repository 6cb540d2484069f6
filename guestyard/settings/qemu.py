"""Settings of the `qemu` provider."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from guestyard.settings.fields import LocalPath, Name
from guestyard.settings.instances import ImageSettings, InstanceSettings


class QemuImage(ImageSettings):
    os: Literal["linux"] = "linux"
    # A folder that `guestyard image build` made.
    template: LocalPath | None = None


class QemuSettings(InstanceSettings):
    provider: Literal["qemu"] = "qemu"
    images: Mapping[Name, QemuImage] = {"ubuntu": QemuImage()}


def default_template(data_dir: Path, image: str) -> Path:
    return data_dir / "images" / image
