"""Settings of the `proxmox` provider."""

from typing import Literal

from guestyard.settings.instances import InstanceSettings


class ProxmoxSettings(InstanceSettings):
    provider: Literal["proxmox"] = "proxmox"
