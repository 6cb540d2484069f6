"""What an owner has used, and what was removed of one, as clients see it."""

from pydantic import BaseModel

from guestyard.types.jobs import Usage


class OwnerUsage(Usage):
    """Running totals, which include live, expired and deleted jobs. Only the storage is as it stands now."""

    owner: str
    jobs: int = 0
    # From each job's start to its end, so also while it waited for an answer or was kept.
    guest_seconds: float = 0
    # In the blob store: its jobs' files and pictures, its projects and its uploads. None if not asked for.
    storage_bytes: int | None = None


class UsageReport(BaseModel):
    owners: list[OwnerUsage]


class Forgotten(BaseModel):
    """How many of each this call has removed."""

    owner: str
    jobs: int = 0
    projects: int = 0
    uploads: int = 0
    agents: int = 0
    # Workers have been asked to delete the owner's repositories in Gitea.
    gitea: bool = False
