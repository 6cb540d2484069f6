"""Takes the kernel out of Debian's package, and makes an initrd with only the drivers that a guest needs."""

import lzma
import shutil
from importlib.resources import files
from pathlib import Path

from guestyard_vmpool.providers.qemu.build.tools import run
from guestyard_vmpool.providers.qemu.image import INITRD, KERNEL

_DRIVERS = (
    "virtio_pci",
    "virtio_blk",
    "virtio_console",
    "virtio_rng",
    "virtio_net",
    "crc32c_generic",
    "ext4",
)
_DESKTOP_DRIVERS = ("xhci_pci", "usbhid", "hid_generic", "evdev", "bochs")


def make_kernel(work: Path, target: Path, desktop: bool) -> None:
    run("dpkg-deb", "-x", "kernel.deb", "kernel", cwd=work)
    kernel = next((work / "kernel/boot").glob("vmlinuz-*"))
    shutil.copyfile(kernel, target / KERNEL)
    drivers = _DRIVERS + (_DESKTOP_DRIVERS if desktop else ())
    modules = _modules(work / "kernel", kernel.name.removeprefix("vmlinuz-"), drivers)
    (target / INITRD).write_bytes(_initrd(work / "initrd", work / "busybox", modules))


def _modules(unpacked: Path, version: str, drivers: tuple[str, ...]) -> list[Path]:
    """In the order of loading."""
    if not (unpacked / "lib").exists():
        (unpacked / "lib").symlink_to("usr/lib")
    run("depmod", "-b", ".", version, cwd=unpacked)
    steps = run("modprobe", "-C", "/dev/null", "-d", ".", "-S", version, "-aD", *drivers, cwd=unpacked)
    words = (line.split() for line in steps.decode().splitlines() if line.startswith("insmod "))
    names = dict.fromkeys(Path(next(w for w in line if ".ko" in w)).name for line in words)
    paths = {path.name: path for path in (unpacked / "lib/modules").rglob("*.ko*")}
    return [paths[name] for name in names]


def _initrd(folder: Path, busybox: Path, modules: list[Path]) -> bytes:
    for name in ("bin", "dev", "modules", "root"):
        (folder / name).mkdir(parents=True)
    for number, module in enumerate(modules):
        data = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        (folder / "modules" / f"{number:03}.ko").write_bytes(data)
    programs = {"bin/busybox": busybox, "init": files(__package__) / "initrd.sh"}
    for name, source in programs.items():
        (folder / name).write_bytes(source.read_bytes())
        (folder / name).chmod(0o755)
    names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    return run(str(folder / "bin/busybox"), "cpio", "-o", "-H", "newc", cwd=folder, stdin=names.encode())
