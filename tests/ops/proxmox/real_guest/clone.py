"""A machine for the stand-in of Proxmox's API: a clone of the template, which boots as on Proxmox."""

import subprocess

from tests.ops.proxmox.real_guest.cloud_image import cloud_image
from tests.ops.proxmox.real_guest.qm import qemu_command
from tests.ops.proxmox.real_guest.template import kept_disk, make_disk
from tests.rig.proxmox import RealVm
from tests.rig.vm import Vm


class _Qemu(Vm):
    def __init__(self, folder):
        self.folder, self._process = folder, None
        self.agent_socket, self.qmp_socket = folder / "agent", folder / "monitor"
        self.vnc_socket = folder / "screen"

    def start(self, *, cold, vnc_password):
        self.folder.mkdir()
        make_disk(self.folder, kept_disk(cloud_image()), "qcow2")
        command = qemu_command(cloud_image(), "-vnc", "unix:screen,password=on")
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stderr=log)
        self._wait_until_loaded()
        self.set_vnc_password(vnc_password)


class Clone(RealVm):
    @staticmethod
    def check():
        assert kept_disk(cloud_image()).exists(), "The template has not been built."

    def __init__(self, folder):
        self.qemu, self._is_up = _Qemu(folder), False
        self.agent_socket, self.vnc_socket = self.qemu.agent_socket, self.qemu.vnc_socket
