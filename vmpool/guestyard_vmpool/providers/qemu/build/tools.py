"""Runs the host's programs that a build needs."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from guestyard.types.errors import SetupError
from guestyard.types.text import without_login
from guestyard_vmpool.providers.qemu.hardware import search_path


def run(*command: str, cwd: Path, environment: Mapping[str, str] | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**(environment or {}), **os.environ, "PATH": search_path(), "LC_ALL": "C"},
        input=stdin,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        # apt and mmdebstrap mark their errors, and then say much about cleaning up.
        telling = [line for line in lines if line.startswith("E: ")][:4] or lines[-8:]
        raise SetupError("\n".join([f"{command[0]} failed:", *(without_login(x)[:300] for x in telling)]))
    return done.stdout
