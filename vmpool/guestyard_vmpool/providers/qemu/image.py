"""An image on disk: a folder with a kernel, an initrd, a disk, saved RAM and this description."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, PositiveInt, ValidationError

from guestyard.types.errors import SetupError

KERNEL, INITRD, DISK, RAM, DESCRIPTION = "kernel", "initrd", "disk.qcow2", "ram", "image.json"


class Hardware(BaseModel):
    """Saved RAM fits only the hardware that it was saved from."""

    # Goes up whenever the devices in `qemu_command` change. Format 1 has no network card.
    format: Literal[1, 2] = 2
    machine_type: str
    processor: str
    memory_mb: PositiveInt
    cpus: PositiveInt
    desktop: bool

    @property
    def has_network(self) -> bool:
        return self.format > 1


@dataclass(frozen=True)
class Image:
    folder: Path
    hardware: Hardware

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            hardware = Hardware.model_validate_json((folder / DESCRIPTION).read_bytes())
            for name in (KERNEL, INITRD, DISK):
                (folder / name).open("rb").close()
        except OSError as error:
            raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from None
        except ValidationError:
            raise SetupError(f"{folder / DESCRIPTION} is damaged, or from another version.") from None
        return cls(folder, hardware)
