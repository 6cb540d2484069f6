"""Settings of the `qemu` provider."""

from typing import Literal

from guestyard.settings.instances import InstanceSettings


class QemuSettings(InstanceSettings):
    provider: Literal["qemu"] = "qemu"
