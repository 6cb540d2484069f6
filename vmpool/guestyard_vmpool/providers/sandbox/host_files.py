"""Which of the host's files a sandbox sees, as words of bubblewrap's command line. All are read-only."""

import os
from glob import glob
from pathlib import Path

from guestyard.types.errors import SetupError

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# What the programs in /usr need from outside it. Nothing is listed in which operators keep passwords or
# keys, as they do in pip.conf, npmrc, gitconfig, apt/, Maven's settings.xml and Java's management/.
_SHARED = (
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/debian_version", "/etc/fonts"),
    *("/etc/localtime", "/etc/timezone", "/etc/mime.types", "/etc/protocols", "/etc/services"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted"),
    *("/etc/pki/ca-trust/extracted", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/crypto-policies"),
    *("/etc/java", "/etc/java-*", "/etc/maven/m2.conf", "/etc/maven/logging"),
    *("/etc/manpath.config", "/etc/man_db.conf", "/etc/groff"),
    *("/etc/R/ldpaths", "/etc/R/Renviron", "/etc/R/Makeconf", "/etc/matplotlibrc", "/etc/ImageMagick-*"),
    *("/etc/texmf", "/var/lib/texmf", "/var/lib/ghostscript", "/etc/libreoffice", "/etc/papersize"),
)
_PRIVATE_IN_SHARED = ("/etc/java-*/management", "/etc/java/*/*/conf/management")
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def certificate_bundle() -> str | None:
    return next(filter(os.path.exists, _BUNDLES), None)


def _existing(patterns: tuple[str, ...]) -> list[str]:
    return [path for pattern in patterns for path in sorted(glob(pattern)) if os.path.exists(path)]


def _show(path: str) -> tuple[str, ...]:
    # Programs read the time zone's name from its link.
    if os.path.islink(path) and (target := os.path.realpath(path)).startswith("/usr/"):
        return "--symlink", target, path
    return "--ro-bind", path, path


def _covered(folders: list[Path], hidden: list[Path]) -> list[Path]:
    """Where the hidden folders would show inside these."""
    found = sorted(
        folder / secret.relative_to(real)
        for folder, real in ((each, each.resolve()) for each in folders)
        for secret in hidden
        if real in secret.parents and secret.exists()
    )
    return [path for path in found if not any(other in path.parents for other in found)]


def shown(mounts: list[Path], data_dir: Path) -> list[str]:
    """`data_dir` and the worker's home stay hidden, even where they lie inside what is shown."""
    hidden = [data_dir.resolve(), Path.home().resolve()]
    for mount in mounts:
        if mount.resolve().is_relative_to(hidden[0]):
            raise SetupError(
                f"{mount} cannot be among `mounts`: it is in data_dir, where all guests are kept."
            )
    system = _existing(_SYSTEM_FOLDERS)
    words = [word for path in system + _existing(_SHARED) for word in _show(path)]
    covers = [Path(path) for path in _existing(_PRIVATE_IN_SHARED)]
    covers += _covered([Path(path) for path in system if not os.path.islink(path)], hidden)
    words += [word for path in covers for word in ("--tmpfs", str(path))]
    # Outer ones first, and each with its own covers, so that a mount inside a hidden folder still shows.
    for mount in sorted(mounts):
        inside = _covered([mount], hidden)
        words += [
            "--ro-bind",
            str(mount),
            str(mount),
            *(w for path in inside for w in ("--tmpfs", str(path))),
        ]
        covers = [path for path in covers if not path.is_relative_to(mount)] + inside
    return words + [word for path in covers for word in ("--remount-ro", str(path))]
