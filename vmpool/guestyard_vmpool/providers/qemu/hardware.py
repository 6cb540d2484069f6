"""The virtual hardware, as QEMU's command line. Paths in it start at the guest's folder."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from guestyard.types.errors import SetupError
from guestyard_vmpool.network.variables import PORT, VM_HOST
from guestyard_vmpool.providers.qemu.image import DISK, INITRD, KERNEL, RAM, Hardware, Image

QEMU = "qemu-system-x86_64"
QEMU_PACKAGES = {QEMU: "qemu-system-x86", "qemu-img": "qemu-utils"}
EMULATED = "emulated"


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def require(packages: Mapping[str, str]) -> None:
    """`packages` maps each program to the Debian package that has it."""
    missing = [program for program in packages if shutil.which(program, path=search_path()) is None]
    if missing:
        wanted = " ".join(dict.fromkeys(packages[program] for program in missing))
        raise SetupError(f"Cannot find {', '.join(missing)}. Run `apt-get install {wanted}`.")


def host_processor() -> str:
    """What a guest would run on here: this host's CPU model under KVM, or else an emulated one."""
    if platform.machine() != "x86_64" or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return EMULATED
    cpu = Path("/proc/cpuinfo").read_text()
    # Some cloud machines have the device without the hardware, and an ordinary guest hangs on it.
    if not re.search(r"\b(vmx|svm)\b", cpu):
        return EMULATED
    model = re.search(r"^model name\s*: (.*)$", cpu, re.MULTILINE)
    return f"KVM on {model[1] if model else 'this CPU'}"


def host_hardware(*, memory_mb: int, cpus: int, desktop: bool, emulate: bool) -> Hardware:
    listing = subprocess.run(
        [QEMU, "-machine", "help"], capture_output=True, text=True, env={"PATH": search_path()}, check=False
    )
    # With its version in the name, a later QEMU can still restore the RAM.
    versioned = re.search(r"^q35 .*alias of ([\w.-]+)", listing.stdout, re.MULTILINE)
    return Hardware(
        machine_type=versioned[1] if versioned else "q35",
        processor=EMULATED if emulate else host_processor(),
        memory_mb=memory_mb,
        cpus=cpus,
        desktop=desktop,
    )


def can_restore(image: Image) -> bool:
    return image.hardware.processor in (EMULATED, host_processor()) and (image.folder / RAM).exists()


def clone_command(image: Image) -> list[str]:
    return ["qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", str(image.folder / DISK), DISK]


def _network(on_connection: Sequence[str]) -> tuple[str, ...]:
    """A restricted network carries nothing but the connections to this one address."""
    forward = f"guestfwd=tcp:{VM_HOST}:{PORT}-cmd:{shlex.join(on_connection).replace(',', ',,')}"
    return (
        *("-netdev", f"user,id=proxy,restrict=on,ipv6=off,{forward}"),
        *("-device", "virtio-net-pci,netdev=proxy,romfile="),
    )


def qemu_command(image: Image, *, restore: bool, on_connection: Sequence[str] = ("false",)) -> list[str]:
    """The guest waits for the monitor's `cont`. `on_connection` is run for each connection to its proxy."""
    hardware = image.hardware
    is_emulated = EMULATED in (hardware.processor, host_processor())
    processor = ("-accel", "tcg") if is_emulated else ("-accel", "kvm", "-cpu", "host")
    screen = (
        *("-device", "VGA,xres=1024,yres=768", "-device", "qemu-xhci", "-device", "usb-tablet"),
        *("-vnc", "unix:screen,share=ignore"),
    )
    return [
        *(QEMU, "-S", "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none"),
        # `elevateprivileges=deny` would forbid the setsid that starts `on_connection`. Under any filter,
        # a setuid program still gains nothing.
        *("-sandbox", "on,obsolete=deny,resourcecontrol=deny"),
        *("-machine", hardware.machine_type, *processor),
        *("-m", str(hardware.memory_mb), "-smp", str(hardware.cpus)),
        *("-kernel", str(image.folder / KERNEL), "-initrd", str(image.folder / INITRD)),
        # The timer check fails on a busy host, and the kernel then panics.
        *("-append", "console=ttyS0 quiet panic=1 no_timer_check mitigations=off cryptomgr.notests"),
        *("-drive", f"file={DISK},format=qcow2,if=virtio,cache=unsafe"),
        # A new generation id makes the kernel reseed. Without one, clones draw the same random numbers.
        *("-device", "vmgenid,guid=auto", "-device", "virtio-rng-pci"),
        *("-device", "virtio-serial-pci", "-chardev", "socket,id=agent,path=agent,server=on,wait=off"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        *("-qmp", "unix:monitor,server=on,wait=off"),
        # Not a file, which the guest could make as large as it liked.
        *("-chardev", "ringbuf,id=console,size=16384", "-serial", "chardev:console"),
        *(screen if hardware.desktop else ()),
        *(_network(on_connection) if hardware.has_network else ()),
        *(("-incoming", f"exec:cat {shlex.quote(str(image.folder / RAM))}") if restore else ()),
    ]
