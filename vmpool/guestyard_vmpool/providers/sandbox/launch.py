"""What a warden is told to start: bubblewrap's command line, or the same server with no isolation."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from guestyard.settings.sandbox import SandboxImage
from guestyard.types.errors import SetupError
from guestyard_vmpool.network.variables import SANDBOX_HOST, certificate_variables, proxy_variables
from guestyard_vmpool.providers.interface import GuestPaths
from guestyard_vmpool.providers.local.warden import INFO_DESCRIPTOR
from guestyard_vmpool.providers.sandbox import host_files

SANDBOX_PATHS = GuestPaths(runner="/run/guestyard", project="/project")
NOBODY = 65534

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONUNBUFFERED": "1", "GIT_TERMINAL_PROMPT": "0"}
# Where pip and npm install, since /usr is read-only.
_OWN_PREFIX = "/home/agent/.local"
_RUNNER_BYTES = 64 * 2**20
_SERVER = "/etc/guestyard/server"
_TEXTS = {
    "/etc/passwd": "agent:x:1000:1000::/home/agent:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "agent:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost guest\n::1 localhost\n",
    # Only the proxy looks names up, so whatever ignores it fails at once.
    "/etc/nsswitch.conf": "hosts: files\n",
    # Chromium's own sandbox needs namespaces, which cannot be made in this one.
    "/etc/chromium.d/guestyard": 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"\n',
}
# As process 1 this shell cannot be killed from inside, so it brings the server back after `kill -9 -1`.
_SUPERVISOR = 'while :; do "$0" -I -S "$1" 2>/dev/null; sleep 0.05; done'


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    # A word of the command that is a key here becomes a descriptor from which the text can be read.
    files: dict[str, str] = field(default_factory=dict)
    user: int | None = None


def has_bubblewrap() -> bool:
    return shutil.which("bwrap") is not None


def _server_source() -> str:
    return (files(__package__) / "file_server.py").read_text("utf-8")


def _in_guest(program: str, package: str) -> str:
    found = shutil.which(program, path=_PATH)
    if found is None:
        raise SetupError(f"A sandbox runs the host's /usr, which has no {program}. Install {package}.")
    return found


def _isolated_environment() -> dict[str, str]:
    bundle = host_files.certificate_bundle()
    return {
        **_ENVIRONMENT,
        **proxy_variables(SANDBOX_HOST),
        **(certificate_variables(bundle) if bundle else {}),
        "PATH": f"{_OWN_PREFIX}/bin:{_PATH}",
        "HOME": "/home/agent",
        "USER": "agent",
        "NPM_CONFIG_PREFIX": _OWN_PREFIX,
    }


def isolated(image: SandboxImage, data_dir: Path) -> Launch:
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise SetupError(
            "The sandbox provider needs bubblewrap: `apt-get install bubblewrap`. To run commands "
            "straight on this machine instead, pass --no-isolation."
        )
    texts = _TEXTS | {_SERVER: _server_source()}
    disk, python = str(image.disk_mb * 2**20), _in_guest("python3", "python3")
    command = [
        bwrap,
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *("--die-with-parent", "--new-session", "--as-pid-1", "--info-fd", INFO_DESCRIPTOR),
        *("--uid", "1000", "--gid", "1000", "--hostname", "guest"),
        *("--size", disk, "--tmpfs", "/"),
        *("--proc", "/proc", "--dev", "/dev"),
        *("--size", str(image.memory_mb * 2**20 // 4), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"),
        # Apart from the disk, so that commands can still be sent when that is full.
        *("--size", str(_RUNNER_BYTES), "--tmpfs", SANDBOX_PATHS.runner),
        *("--dir", "/tmp", "--dir", "/var/tmp", "--dir", "/home/agent", "--dir", SANDBOX_PATHS.project),
        *(word for path in _TEXTS for word in ("--perms", "0444", "--file", f"text:{path}", path)),
        *("--ro-bind-data", f"text:{_SERVER}", _SERVER),
        *(() if shutil.which("python", path=_PATH) else ("--symlink", python, f"{_OWN_PREFIX}/bin/python")),
        *host_files.shown(image.mounts, data_dir),
        # Set inside the user namespace, where the process limit counts this sandbox alone.
        _in_guest("prlimit", "util-linux"),
        *(f"--nproc={image.processes}", f"--data={image.memory_mb * 2**20}", f"--fsize={disk}", "--core=0"),
        *("/bin/sh", "-c", _SUPERVISOR, python, _SERVER),
    ]
    return Launch(
        command,
        _isolated_environment(),
        {f"text:{path}": text for path, text in texts.items()},
        # The kernel exempts root from the process limit.
        user=NOBODY if os.geteuid() == 0 else None,
    )


def unisolated_paths(folder: Path) -> GuestPaths:
    return GuestPaths(runner=str(folder / "runner"), project=str(folder / "project"))


def unisolated(folder: Path) -> Launch:
    # Ours comes last, for a machine whose only Python is the one that runs us.
    path = os.pathsep.join((os.environ.get("PATH", _PATH), os.path.dirname(sys.executable)))
    command = ["/bin/sh", "-c", _SUPERVISOR, sys.executable, str(files(__package__) / "file_server.py")]
    return Launch(command, _ENVIRONMENT | {"PATH": path, "HOME": str(folder), "TMPDIR": str(folder)})
