"""Guest records, and the pool as clients see it."""

import re
from typing import Literal

from pydantic import BaseModel

from guestyard.types.jobs import GuestState
from guestyard.types.tolerance import Open

_GUEST_NAME = re.compile(r"gy-([0-9a-f]{8})-([0-9a-f]{12})")

# How a worker reaches a Proxmox guest: over the network, or slowly through its guest agent.
LinkPath = Literal["direct", "agent"]


def guest_name(deployment: str, guest_id: str) -> str:
    """As the store gives it to a new guest."""
    return f"gy-{deployment}-{guest_id}"


def parse_guest_name(name: str) -> tuple[str, str] | None:
    """The deployment and record ids in a guest's name, or None if Guestyard did not make it."""
    match = _GUEST_NAME.fullmatch(name)
    return (match[1], match[2]) if match else None


class GuestRecord(BaseModel):
    """One slot. It exists from before its guest is made until the guest is known to be gone."""

    id: str
    name: str
    instance: str
    provider: str
    image: str
    state: Open[GuestState]
    job: str | None = None
    owner: str | None = None
    # What the provider needs to find the guest, recorded before it is created, and how long ago.
    handle: str | None = None
    handle_age_seconds: float = 0
    # A pause may have reached it since it was last resumed.
    maybe_paused: bool = False
    # Its job was stopped from outside, and its work is to be saved before it is destroyed.
    wants_last_save: bool = False
    # How it was last reached, and the address at which it was dialled.
    link: Open[LinkPath] | None = None
    address: str | None = None


class PoolGuest(BaseModel):
    id: str
    instance: str
    image: str
    state: Open[GuestState]
    has_job: bool = False
    # Only for an admin, and for that owner.
    job_id: str | None = None
    owner: str | None = None
    link: Open[LinkPath] | None = None


class PoolImage(BaseModel):
    name: str
    os: str
    warm: int
    max_guests: int | None
    guests: int


class PoolInstance(BaseModel):
    name: str
    provider: str
    healthy: bool
    problem: str | None
    max_guests: int
    guests: int
    drained: bool
    foreign_guests: int
    foreign_deployments: list[str]
    images: list[PoolImage]
    # The path of the newest link to one of its guests, and how to get the direct one.
    link: Open[LinkPath] | None = None
    link_advice: str | None = None


class PoolWorker(BaseModel):
    name: str
    jobs: int
    max_jobs: int


class PoolStatus(BaseModel):
    deployment: str
    paused: bool
    max_guests: int | None
    max_guests_per_owner: int | None
    jobs: dict[str, int]
    instances: list[PoolInstance]
    guests: list[PoolGuest]
    workers: list[PoolWorker]
    # API processes and workers whose caps, instances or models are not those in force.
    processes_with_other_settings: int = 0
