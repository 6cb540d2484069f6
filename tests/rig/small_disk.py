"""A file system that can really be filled: a small tmpfs, in a mount namespace of its own."""

import errno
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from tests.rig.basics import need

# It waits for its user ids, mounts, and then keeps the namespace alive until its input closes.
_HOLDER = 'echo; read _; mount -t tmpfs -o "size=$1" small "$0" && echo mounted; read _'


class SmallDisk:
    """Only processes that are started under the command `entry` see it at `folder`."""

    def __init__(self, folder, size):
        folder.mkdir(parents=True)
        self.folder = folder
        command = [
            need("unshare"),
            "--user",
            "--mount",
            "--keep-caps",
            "sh",
            "-c",
            _HOLDER,
            folder,
            str(size),
        ]
        self._holder = holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._proc = Path(f"/proc/{holder.pid}")
        assert holder.stdout.readline(), "No user namespace could be made"
        self._map_ids()
        os.write(holder.stdin.fileno(), b"\n")
        assert holder.stdout.readline() == b"mounted\n"
        self.entry = [
            need("nsenter"),
            f"--target={holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]

    @asynccontextmanager
    async def full(self):
        ballast = self._proc / "root" / self.folder.relative_to("/") / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        try:
            yield
        finally:
            ballast.unlink()

    def close(self):
        self._holder.communicate()

    def _map_ids(self):
        """Each id stays what it is. Root needs others too, because it runs sandboxes as nobody."""
        is_root = os.getuid() == 0
        if not is_root:
            (self._proc / "setgroups").write_text("deny")
        for name, own in (("uid_map", os.getuid()), ("gid_map", os.getgid())):
            (self._proc / name).write_text("0 0 65536" if is_root else f"{own} {own} 1")
