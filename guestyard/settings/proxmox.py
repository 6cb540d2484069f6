"""Settings of the `proxmox` provider."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from guestyard.settings.fields import LocalFile, Name, Positive, Seconds, Token, check_url, comma_list
from guestyard.settings.instances import ImageSettings, InstanceSettings
from guestyard.types.network import NetworkRule
from guestyard.types.requests import matching

API_PORT = 8006


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, int) else comma_list(value)


Vmid = Annotated[int, Field(ge=100, le=999_999_999)]
ProxmoxName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9._-]*", "must be letters, digits, '.', '_' or '-', as in Proxmox")
]


class ProxmoxImage(ImageSettings):
    """An image of the `proxmox` provider. Its `network` is `internet` or `none`, because the firewall cannot
    enforce a list of hosts."""

    template: Annotated[list[Vmid], BeforeValidator(_one_or_more), Field(min_length=1)]
    """The template's VMID, or a list with one template for each node."""
    full_clone: bool = False
    """Copy the template's disks instead of making a linked clone. Plain LVM and iSCSI need this."""
    storage: ProxmoxName | None = None
    """The storage for a full clone. Default: the template's."""
    require_firewall: bool = True
    """If false, the image is accepted without a check of its firewall, and its guests may then be able to
    reach your network."""
    boot_seconds: Seconds = 600
    """How long a guest may take to start, or may be silent during a reboot or an outage."""

    @field_validator("network")
    @classmethod
    def _no_list_of_hosts(cls, rule: NetworkRule) -> NetworkRule:
        if isinstance(rule, list):
            raise ValueError(
                'must be "internet" or "none": Proxmox\'s firewall cannot enforce a list of hosts'
            )
        return rule

    def network_refusal(self, rule: NetworkRule) -> str | None:
        if rule != self.network and self.network == "internet":
            return (
                "A Proxmox guest has its template's network, and the token may not change that for one job. "
                'Use an image whose network is "none", or a sandbox or qemu image.'
            )
        return super().network_refusal(rule)

    @model_validator(mode="after")
    def _storage_needs_a_full_clone(self) -> Self:
        if self.storage and not self.full_clone:
            raise ValueError("storage needs full_clone = true: a linked clone stays beside its template")
        return self


class ProxmoxSettings(InstanceSettings):
    """Guests are clones of templates on Proxmox VE. At least one image is required. See
    docs/reference/proxmox.md."""

    provider: Literal["proxmox"] = "proxmox"
    """Selects this provider. Default: required."""
    url: str
    """The HTTPS address of one node. The port is 8006 unless one is given. Proxy variables are ignored."""
    token_id: Annotated[
        str, matching(r"[!-~]+@[A-Za-z0-9._-]+![A-Za-z0-9._-]+", "must read like guestyard@pve!worker")
    ]
    """The id of the API token, such as `guestyard@pve!worker`."""
    token_secret: Token
    """The secret of the API token."""
    ca_file: LocalFile | None = None
    """A copy of the node's `/etc/pve/pve-root-ca.pem`. No other certificate authority is then trusted.
    Default: the system's authorities."""
    fingerprint: str | None = None
    """The SHA-256 fingerprint of the node's certificate, from `pvenode cert info`. Use it instead of
    `ca_file`."""
    nodes: Annotated[list[ProxmoxName], BeforeValidator(comma_list)] = []
    """The nodes on which new guests may be placed. Default: those that have a template."""
    pool: Annotated[
        str, matching(r"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}", "must be the name of a Proxmox pool")
    ] = "guestyard"
    """The Proxmox pool that clones join."""
    vmids: Annotated[tuple[Vmid, Vmid], BeforeValidator(comma_list)] = (900_000, 909_999)
    """The first and the last VMID that clones may take."""
    guest_subnets: Annotated[list[IPv4Network], BeforeValidator(comma_list)] = []
    """The IPv4 subnets in which a worker may connect to a guest directly. Without any, commands and files go
    through Proxmox's guest agent, which is slow."""
    clones_per_storage: Positive = 2
    """The most clones that are made at once on one storage, by all workers together."""
    agent_calls_per_node: Positive = 2
    """The most guest agent calls at once on one node, by all workers together. Each call blocks one of the
    node's 3 API workers, which also serve its web interface. On Proxmox VE 9, `MAX_WORKERS` in
    `/etc/default/pvedaemon` adds more."""
    request_seconds: Seconds = 35
    """The timeout of one API request. Keep it above 30, which is Proxmox's own limit for forwarding a
    call."""
    task_seconds: Seconds = 600
    """How long to wait for one clone, start, stop or delete, or for a locked template."""
    firewall_seconds: Annotated[float, Field(ge=0, le=3600)] = 10
    """How long to wait between cloning a guest and first using it. Proxmox rebuilds its firewall rules this
    often."""
    images: Mapping[Name, ProxmoxImage]

    @field_validator("url")
    @classmethod
    def _url(cls, url: str) -> str:
        """As https://host:port, with the port always there."""
        check_url(url.strip(), "https")
        parts = urlsplit(url.strip())
        if "@" in parts.netloc or parts.path.rstrip("/") not in ("", "/api2/json"):
            raise ValueError("must hold only a host and a port, like https://pve.example.org:8006")
        return f"https://{parts.netloc}" if parts.port else f"https://{parts.netloc.rstrip(':')}:{API_PORT}"

    @field_validator("fingerprint")
    @classmethod
    def _fingerprint(cls, fingerprint: str) -> str:
        digits = fingerprint.strip().replace(":", "").lower()
        if not re.fullmatch(r"[0-9a-f]{64}", digits):
            raise ValueError("must be a SHA-256 fingerprint: 64 hex digits, with or without colons")
        return digits

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ca_file and self.fingerprint:
            raise ValueError("set ca_file or fingerprint, not both")
        first, last = self.vmids
        if last - first + 1 < max(self.max_guests, 1):
            raise ValueError("vmids must be [first, last], and hold at least max_guests ids")
        return self
