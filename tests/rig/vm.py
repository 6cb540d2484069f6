"""Real VMs for the slow tests, all from one desktop image."""

import fcntl
import hashlib
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from guestyard_vmpool.providers import qemu
from guestyard_vmpool.providers.qemu.build.builder import Recipe, build_image
from guestyard_vmpool.providers.qemu.hardware import QEMU, clone_command, qemu_command
from guestyard_vmpool.providers.qemu.image import Image
from tests.rig.basics import need

# Emulated everywhere, so that the tests run alike on every machine.
RECIPE = Recipe(desktop=True, memory_mb=512, emulate=True)
# For the `timeout` mark of any test that may be the first to want the image.
BUILD_SECONDS = 1500


def _cache_key():
    package = Path(qemu.__file__).parent
    sources = [package / "hardware.py", *sorted(package.glob("build/*.*"))]
    digest = hashlib.sha256(repr(RECIPE).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def shared_image():
    """The image's folder. It is built once, which takes minutes, and kept under ~/.cache/guestyard-tests."""
    for program in (QEMU, "qemu-img", "mmdebstrap", "depmod", "mke2fs"):
        need(program)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "guestyard-tests"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / _cache_key()
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            # The build has an event loop of its own, and the caller may be in one.
            with ThreadPoolExecutor() as thread:
                thread.submit(build_image, folder, RECIPE, print).result()
    return folder


def vms(max_guests=2, **image):
    """One instance, as in `deploy(instances={"local": vms(warm=1)})`. Its image is named ubuntu."""
    ubuntu = {"template": str(shared_image()), "desktop": True, **image}
    return {"provider": "qemu", "max_guests": max_guests, "images": {"ubuntu": ubuntu}}


class Vm:
    """A bare QEMU for a stand-in hypervisor. Every method blocks. Keep `folder` short: it holds sockets.

    Nothing here touches `agent_socket` or `vnc_socket`, or sets the guest's clock. The disk survives `stop`.
    """

    # Words to put before QEMU's command.
    under = ()

    def __init__(self, folder):
        self.folder = Path(folder)
        self.agent_socket = self.folder / "agent"
        self.qmp_socket = self.folder / "monitor"
        self.vnc_socket = self.folder / "screen"
        self._image = Image.load(shared_image())
        self._process = None

    @property
    def is_running(self):
        return self._process is not None and self._process.poll() is None

    def start(self, *, cold=False, vnc_password=None):
        """Restores the saved desktop, unless `cold` or the disk has been used: then it boots."""
        is_new = not (self.folder / "disk.qcow2").exists()
        if is_new:
            self.folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(clone_command(self._image), cwd=self.folder, check=True)
        command = qemu_command(self._image, restore=is_new and not cold)
        if vnc_password:
            command[command.index("-vnc") + 1] += ",password=on"
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [*self.under, *command], cwd=self.folder, stdin=subprocess.DEVNULL, stderr=log
            )
        self._wait_until_loaded()
        if vnc_password:
            self.set_vnc_password(vnc_password)
        self.resume()
        return self

    def set_vnc_password(self, password):
        """Only for a VM that was started with one."""
        self.qmp("set_password", protocol="vnc", password=password)

    def pause(self):
        self.qmp("stop")

    def resume(self):
        self.qmp("cont")

    def reset(self):
        self.qmp("system_reset")

    def stop(self):
        """Pulls the plug."""
        if self._process:
            self._process.terminate()
            self._process.wait()

    def qmp(self, command, **arguments):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(str(self.qmp_socket))
            for request in (
                {"execute": "qmp_capabilities"},
                {"execute": command, "arguments": arguments, "id": 1},
            ):
                connection.sendall(json.dumps(request).encode())
            with connection.makefile() as lines:
                reply = next((r for r in map(json.loads, lines) if "id" in r), None)
        if reply is None:
            raise ConnectionResetError("QEMU has ended")
        assert "error" not in reply, reply
        return reply["return"]

    def _wait_until_loaded(self):
        while True:
            assert self.is_running, (self.folder / "log").read_text()
            with suppress(FileNotFoundError, ConnectionError):
                if self.qmp("query-status")["status"] != "inmigrate":
                    return
            time.sleep(0.01)
