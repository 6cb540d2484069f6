"""What a warden is told to start: bubblewrap's command line, or the same server with no isolation."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from guestyard.settings.sandbox import SandboxImage
from guestyard.types.errors import SetupError
from guestyard_vmpool.providers.interface import GuestPaths

SANDBOX_PATHS = GuestPaths(runner="/run/guestyard", project="/project")
NOBODY = 65534

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "PYTHONUNBUFFERED": "1", "GIT_TERMINAL_PROMPT": "0"}
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SHARED_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/fonts")
_RUNNER_BYTES = 64 * 2**20
_SERVER = "/etc/guestyard/server"
_TEXTS = {
    "/etc/passwd": "agent:x:1000:1000::/home/agent:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "agent:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost guest\n::1 localhost\n",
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


def _system(hidden: list[Path]) -> list[str]:
    words: list[str] = []
    for folder in filter(os.path.exists, _SYSTEM_FOLDERS):
        is_link = os.path.islink(folder)
        words += ["--symlink", os.readlink(folder), folder] if is_link else ["--ro-bind", folder, folder]
    for path in _SHARED_SETTINGS:
        words += ["--ro-bind-try", path, path]
    covered: list[Path] = []
    for secret in sorted(path.resolve() for path in hidden if path.exists()):
        shown = any(Path(folder) in secret.parents for folder in _SYSTEM_FOLDERS)
        if shown and not any(secret.is_relative_to(folder) for folder in covered):
            covered.append(secret)
            words += ["--tmpfs", str(secret), "--remount-ro", str(secret)]
    return words


def isolated(image: SandboxImage, hidden: list[Path]) -> Launch:
    """`hidden` are folders that the guest must not see, even where they lie under /usr."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise SetupError(
            "The sandbox provider needs bubblewrap: `apt-get install bubblewrap`. To run commands "
            "straight on this machine instead, pass --no-isolation."
        )
    texts = _TEXTS | {_SERVER: _server_source()}
    disk = str(image.disk_mb * 2**20)
    command = [
        bwrap,
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *("--die-with-parent", "--new-session", "--as-pid-1"),
        *("--uid", "1000", "--gid", "1000", "--hostname", "guest"),
        *("--size", disk, "--tmpfs", "/"),
        *_system(hidden),
        *("--proc", "/proc", "--dev", "/dev"),
        *("--size", str(image.memory_mb * 2**20 // 4), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"),
        # Apart from the disk, so that commands can still be sent when that is full.
        *("--size", str(_RUNNER_BYTES), "--tmpfs", SANDBOX_PATHS.runner),
        *("--dir", "/tmp", "--dir", "/var/tmp", "--dir", "/home/agent", "--dir", SANDBOX_PATHS.project),
        *(word for path in texts for word in ("--ro-bind-data", f"text:{path}", path)),
        # Set inside the user namespace, where the process limit counts this sandbox alone.
        _in_guest("prlimit", "util-linux"),
        *(f"--nproc={image.processes}", f"--data={image.memory_mb * 2**20}", f"--fsize={disk}", "--core=0"),
        *("/bin/sh", "-c", _SUPERVISOR, _in_guest("python3", "python3"), _SERVER),
    ]
    return Launch(
        command,
        _ENVIRONMENT | {"PATH": _PATH, "HOME": "/home/agent", "USER": "agent"},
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
