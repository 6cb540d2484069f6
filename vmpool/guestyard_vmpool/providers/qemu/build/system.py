"""Installs Debian into a disk image."""

import os
import platform
import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from guestyard.types.errors import SetupError
from guestyard.types.text import without_login
from guestyard_vmpool.network.variables import VM_HOST, certificate_variables, proxy_variables
from guestyard_vmpool.providers.qemu.build.tools import run
from guestyard_vmpool.providers.qemu.image import DISK

MINIMAL = (
    *("qemu-guest-agent", "python3", "busybox-static", "mount", "procps", "git"),
    *("apt", "ca-certificates", "curl", "python3-pip", "python3-venv"),
)
DESKTOP = (
    *("udev", "xserver-xorg-core", "xserver-xorg-input-evdev", "xinit", "x11-xserver-utils", "openbox"),
    *("xterm", "xfonts-base", "fonts-dejavu-core", "python3-tk", "xclip", "xdotool"),
)
# For a host that is not Debian, and so has no release of its own to offer.
MIRROR_RELEASE = "bookworm"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*")
# The authorities that an operator has added to the host's. Guests trust them too.
_OWN_AUTHORITIES = Path("/usr/local/share/ca-certificates")
_VARIABLES = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/root/.local/bin",
    "HOME": "/root",
    "USER": "root",
    "SHELL": "/bin/bash",
    **proxy_variables(VM_HOST),
    **certificate_variables("/etc/ssl/certs/ca-certificates.crt"),
}
_MAKE_DISK = """
mkdir root
tar -xpf root.tar -C root --numeric-owner --exclude './dev/*'
rm root.tar
mke2fs -q -t ext4 -d root disk.raw "$0"
rm -rf root
"""


def apt_sources(mirror: str | None) -> tuple[str, list[str]]:
    """The Debian release, and the lines of a sources.list for it."""
    if not KEYRING.exists():
        raise SetupError(f"Cannot find {KEYRING}. Run `apt-get install debian-archive-keyring`.")
    release, found = (MIRROR_RELEASE, [f"{mirror} {MIRROR_RELEASE} main"]) if mirror else _host_sources()
    if not found:
        raise SetupError("This host's apt sources do not have Debian. Name a Debian mirror with --mirror.")
    return release, [f"deb [signed-by={KEYRING}] {source}" for source in found]


def _host_sources() -> tuple[str, list[str]]:
    system = platform.freedesktop_os_release()
    release = system.get("VERSION_CODENAME", "")
    if system["ID"] != "debian":
        return release, []
    shape = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listed = run("apt-get", "indextargets", "--no-release-info", "--format", shape, cwd=Path("/")).decode()
    # Other vendors' repositories use the same release names, but are not signed with Debian's keys.
    debian = re.compile(rf"\S+/debian(-security)?/ {re.escape(release)}(-updates|-security)? main")
    lines = list(dict.fromkeys(listed.splitlines()))
    fitting = [line for line in lines if debian.fullmatch(line)]
    return release, fitting or [line for line in lines if line.endswith(f" {release} main")][:1]


def _apt_proxies() -> dict[str, str]:
    # Passed in the environment, because mmdebstrap would leave an apt option in the image.
    dump = run("apt-config", "dump", cwd=Path("/")).decode()
    found = re.findall(r'^Acquire::(https?)::Proxy "(\w+://.+)";$', dump, re.MULTILINE | re.IGNORECASE)
    return {f"{scheme.lower()}_proxy": url for scheme, url in found}


def _authorities() -> str:
    """Only the certificates, whatever else their files hold."""
    texts = (
        path.read_text(errors="replace") for path in sorted(_OWN_AUTHORITIES.rglob("*.crt")) if path.is_file()
    )
    found = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", "".join(texts))
    return "".join(f"{certificate}\n" for certificate in found)


def install(work: Path, release: str, sources: Sequence[str], packages: Sequence[str]) -> None:
    """Leaves root.tar, kernel.deb and busybox in `work`."""
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in _VARIABLES.items())
    (work / "variables").write_text("".join(exports))
    # The address of a mirror may hold a password.
    (work / "sources").write_text("".join(f"{without_login(source)}\n" for source in sources))
    (work / "authorities").write_text(authorities := _authorities())
    trust = (f"upload authorities {_OWN_AUTHORITIES}/host.crt", 'chroot "$1" update-ca-certificates')
    hooks = (
        (files(__package__) / "customize.sh").read_text("utf-8"),
        "download /kernel.deb kernel.deb",
        "download /bin/busybox busybox",
        'rm -f "$1"/kernel.deb "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/*',
        "upload sources /etc/apt/sources.list",
        "upload variables /etc/guestyard/variables",
        *(trust if authorities else ()),
    )
    run(
        *("mmdebstrap", "--variant=essential", "--architectures=amd64", f"--include={','.join(packages)}"),
        *("--dpkgopt=force-unsafe-io", '--aptopt=Acquire::Retries "3"'),
        *(f"--dpkgopt=path-exclude={path}" for path in _LEFT_OUT),
        *(f"--customize-hook={hook}" for hook in hooks),
        *(release, "root.tar", "-"),
        cwd=work,
        environment=_apt_proxies(),
        stdin="".join(f"{source}\n" for source in sources).encode(),
    )


def make_disk(work: Path, target: Path, disk_mb: int) -> None:
    as_root = ("fakeroot",) if os.geteuid() else ()
    run(*as_root, "sh", "-ec", _MAKE_DISK, f"{disk_mb}M", cwd=work)
    run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "disk.raw", str(target / DISK), cwd=work)
    (work / "disk.raw").unlink()
