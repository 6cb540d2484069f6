"""An image's templates: what each is made of, and whether a guest can be made from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guestyard.settings.proxmox import ProxmoxImage
from guestyard_vmpool.providers.interface import Finding
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.cluster import ListedVm
from guestyard_vmpool.providers.proxmox.faults import CallError

_DISK = re.compile(r"(ide|sata|scsi|virtio|efidisk|tpmstate)\d+")
_NIC = re.compile(r"net\d+")
_YES = ("1", "on", "yes", "true")


def options(value: object, first: str = "") -> dict[str, str]:
    """The parts of a value like `local:disk-0,size=4G`, with the unnamed one under `first`."""
    parts = (part.partition("=") for part in str(value).split(","))
    return {name if equals else first: text if equals else name for name, equals, text in parts}


def is_on(value: object) -> bool:
    return str(value).lower() in _YES


def finding(name: str, passed: object, *, good: str, bad: str, fix: str) -> Finding:
    return Finding(name, good) if passed else Finding(name, bad, fix)


@dataclass(frozen=True)
class Template:
    vmid: int
    node: str
    config: Mapping[str, Any]

    @property
    def path(self) -> str:
        return f"nodes/{self.node}/qemu/{self.vmid}"

    @property
    def nics(self) -> dict[str, dict[str, str]]:
        return {key: options(value) for key, value in self.config.items() if _NIC.fullmatch(key)}

    @property
    def connected_nics(self) -> dict[str, dict[str, str]]:
        return {name: nic for name, nic in self.nics.items() if not is_on(nic.get("link_down"))}

    @property
    def storages(self) -> list[str]:
        """Where its disks are. An ISO is not cloned."""
        return sorted({volume.split(":")[0] for volume in self._volumes.values() if ":iso/" not in volume})

    @property
    def isos(self) -> dict[str, str]:
        """The storage of the ISO in each drive that has one."""
        return {drive: volume.split(":")[0] for drive, volume in self._volumes.items() if ":iso/" in volume}

    @property
    def _volumes(self) -> dict[str, str]:
        files = {k: options(v, "file").get("file", "") for k, v in self.config.items() if _DISK.fullmatch(k)}
        return {drive: file for drive, file in files.items() if ":" in file}


async def read_template(api: Api, listed: ListedVm) -> Template:
    return Template(listed.vmid, listed.node, await api.get(f"nodes/{listed.node}/qemu/{listed.vmid}/config"))


async def is_shared(api: Api, node: str, storage: str) -> bool:
    return is_on((await api.get(f"nodes/{node}/storage/{storage}/status")).get("shared"))


async def local_isos(api: Api, template: Template) -> list[str]:
    """The drives whose ISO keeps its clones on its own node."""
    drives = []
    for drive, storage in template.isos.items():
        try:
            is_local = not await is_shared(api, template.node, storage)
        except CallError as error:
            if error.status != 403:
                raise
            # A clone needs no right to an ISO's storage, so the token may have none.
            is_local = storage == "local"
        drives += [drive] if is_local else []
    return drives


def out_of_sight(vmid: int, pool: str) -> Finding:
    return Finding(
        f"template {vmid}",
        f"Template {vmid} does not exist, or the token cannot see it.",
        f"Correct the image's template, or add it to the pool: `pveum pool modify {pool} --vms {vmid}`.",
    )


def template_findings(template: Template, image: ProxmoxImage) -> list[Finding]:
    vmid, config = template.vmid, template.config
    findings = [
        finding(
            f"template {vmid}",
            is_on(config.get("template")),
            good=f"VM {vmid} on {template.node} is a template.",
            bad=f"VM {vmid} is not a template.",
            fix=f"Shut it down and run `qm template {vmid}`.",
        ),
        finding(
            f"template {vmid} guest agent",
            is_on(options(config.get("agent", 0), "enabled").get("enabled")),
            good="The guest agent is enabled.",
            bad=f"Template {vmid} has its guest agent turned off.",
            fix=f"Run `qm set {vmid} --agent 1`.",
        ),
        finding(
            f"template {vmid} protection",
            not is_on(config.get("protection")),
            good="Its clones can be deleted.",
            bad=f"Template {vmid} is protected, so its clones could not be deleted.",
            fix=f"Run `qm set {vmid} --protection 0`.",
        ),
    ]
    findings += [no_network_finding(template)] if image.network == "none" else []
    return [*findings, _display_finding(template)] if image.desktop else findings


def no_network_finding(template: Template) -> Finding:
    """Firewall rules would not do, because Proxmox lets DHCP's port through them, to any address."""
    devices = ",".join(template.connected_nics)
    return finding(
        f"template {template.vmid} network",
        not devices,
        good="It has no connected network device, so its guests reach nothing.",
        bad=f'The image\'s network is "none", but VM {template.vmid} has the network device {devices}.',
        fix=f"Run `qm set {template.vmid} --delete {devices}`, on a template that only this image uses.",
    )


def _display_finding(template: Template) -> Finding:
    display = options(template.config.get("vga", "std"), "type").get("type", "std")
    has_tablet = is_on(template.config.get("tablet", not display.startswith("qxl")))
    return finding(
        f"template {template.vmid} display",
        has_tablet and not display.startswith(("serial", "none")),
        good="It has a display and a tablet pointer.",
        bad=f"Template {template.vmid} lacks the display or the tablet pointer that a desktop needs.",
        fix=f"Run `qm set {template.vmid} --vga std --tablet 1`.",
    )
