"""Runs ubuntu-template.sh on the pretended node, with a VM that really boots and runs provision.sh."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.ops.proxmox.node import OPS
from tests.ops.proxmox.real_guest import qm
from tests.rig.basics import need


def make_disk(folder, base, kind):
    command = [need("qemu-img"), "create", "-q", "-f", "qcow2", "-F", kind, "-b", base, "disk.qcow2"]
    subprocess.run(command, cwd=folder, check=True)


def kept_disk(image):
    """Where the template that today's scripts build is kept."""
    scripts = [OPS / "proxmox/ubuntu/provision.sh", OPS / "proxmox/ubuntu-template.sh"]
    return image / f"{hashlib.sha256(b''.join(map(Path.read_bytes, scripts))).hexdigest()[:16]}.qcow2"


def build_template(node, image, code=0):
    """Returns what the script showed."""
    del node.environment["BASH_ENV"]
    for name in ("sleep", "socat", "genisoimage"):
        (node.programs / name).unlink(missing_ok=True)
        (node.programs / name).symlink_to(need(name))
    stand_in = shutil.move(node.programs / "qm", node.folder)
    real = f"{sys.executable} -I {qm.__file__} {need('qemu-system-x86_64')} {stand_in}"
    (node.programs / "qm").write_text(f'#!/bin/sh\nexec {real} "$@"')
    (node.programs / "qm").chmod(0o755)
    node.environment |= {"IMAGE": image, "ISOS": node.isos}
    node.state["written_each_minute"] = 2**25
    # Short, for the sockets in it.
    with tempfile.TemporaryDirectory(prefix="vm-") as name:
        folder = Path(name)
        make_disk(folder, image / "disk.raw", "raw")
        # QEMU must see the tap device, and this whole process has no other network.
        node.walls = ["--tmpfs", "/run", "--bind", folder, "/run/qemu-server"]
        try:
            shown = node.run("ubuntu-template.sh", code=code).stderr
        finally:
            with suppress(FileNotFoundError):
                os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
            with suppress(FileNotFoundError):
                shutil.copy(folder / "console", node.folder)
        if code == 0:
            shutil.move(folder / "disk.qcow2", kept_disk(image))
    print(shown)
    return shown
