"""What a seed runs on, and the times that all its parts go by."""

from dataclasses import dataclass

LEASE_SECONDS = 3
# The one time limit: with no headway for this long, a run takes what is unfinished for stuck.
PATIENCE_SECONDS = 600

PROXMOX, SANDBOXES, BOTH = "Proxmox", "sandboxes", "Proxmox and sandboxes"
# Five, beside four pairs of stores, so that any twenty seeds in a row have every combination.
_GUESTS = [BOTH, SANDBOXES, PROXMOX, SANDBOXES, SANDBOXES]


@dataclass(frozen=True)
class Layout:
    guests: str
    s3: bool
    sentinel: bool

    @classmethod
    def of(cls, seed):
        return cls(_GUESTS[seed % 5], s3=seed % 2 == 0, sentinel=seed % 4 < 2)

    def __str__(self):
        return (
            f"{self.guests}, {'S3' if self.s3 else 'folder'}, {'Sentinel' if self.sentinel else 'one Redis'}"
        )
