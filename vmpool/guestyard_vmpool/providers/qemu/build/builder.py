"""The steps of a build, in order. An image appears whole or not at all."""

import asyncio
import os
import platform
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from guestyard.types.errors import SetupError
from guestyard_vmpool.providers.qemu.build import system
from guestyard_vmpool.providers.qemu.build.kernel import make_kernel
from guestyard_vmpool.providers.qemu.build.snapshot import save_ram
from guestyard_vmpool.providers.qemu.hardware import QEMU_PACKAGES, host_hardware, require
from guestyard_vmpool.providers.qemu.image import DESCRIPTION, DISK, INITRD, KERNEL, RAM, Image

_TOOLS = {"mmdebstrap": "mmdebstrap", "depmod": "kmod", "mke2fs": "e2fsprogs", **QEMU_PACKAGES}
_TOOLS_WITHOUT_ROOT = {"fakeroot": "fakeroot", "newuidmap": "uidmap"}
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")


@dataclass(frozen=True)
class Recipe:
    desktop: bool = False
    packages: tuple[str, ...] = ()
    memory_mb: int = 1024
    cpus: int = 1
    disk_mb: int = 8192
    mirror: str | None = None
    emulate: bool = False


def build_image(folder: Path, recipe: Recipe, on_step: Callable[[str], None]) -> Image:
    """Replaces an image that is in `folder`. Guests that run from the old one go on."""
    _check(recipe)
    release, sources = system.apt_sources(recipe.mirror)
    packages = system.MINIMAL + (system.DESKTOP if recipe.desktop else ()) + recipe.packages
    hardware = host_hardware(
        memory_mb=recipe.memory_mb, cpus=recipe.cpus, desktop=recipe.desktop, emulate=recipe.emulate
    )
    try:
        _check_target(folder)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as name:
            work, draft = Path(name), Path(name, "image")
            draft.mkdir()
            on_step(f"Installing Debian {release}")
            system.install(work, release, sources, packages)
            on_step("Making the disk and the kernel")
            system.make_disk(work, draft, recipe.disk_mb)
            make_kernel(work, draft, recipe.desktop)
            on_step(f"Booting it ({hardware.processor}) and saving its RAM")
            asyncio.run(save_ram(Image(draft, hardware)))
            (draft / DESCRIPTION).write_text(hardware.model_dump_json(indent=2))
            _check_target(folder)
            if folder.exists():
                folder.rename(work / "old")
            draft.rename(folder)
    except OSError as error:
        raise SetupError(f"Cannot build the image in {folder}: {error.strerror or error}.") from None
    return Image(folder, hardware)


def _check(recipe: Recipe) -> None:
    for package in recipe.packages:
        if not _PACKAGE_NAME.fullmatch(package):
            raise SetupError(f"{package!r} is not the name of a Debian package. Give one for each --package.")
    if recipe.mirror is not None and not re.fullmatch(r"https?://\S+", recipe.mirror):
        raise SetupError("--mirror must be the http:// or https:// address of a Debian mirror.")
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError("An image is built on x86-64 Linux. Build it there, and copy its folder here.")
    require(_TOOLS | (_TOOLS_WITHOUT_ROOT if os.geteuid() else {}))


def _check_target(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    found = set(os.listdir(folder)) if folder.exists() else set()
    if found and not (DESCRIPTION in found and found <= {KERNEL, INITRD, DISK, RAM, DESCRIPTION}):
        raise SetupError(f"{folder} holds files that are not an image's. Choose another folder.")
