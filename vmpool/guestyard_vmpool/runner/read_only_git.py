"""Keeps git from running other programs on behalf of an agent that may only read."""

from __future__ import annotations

import os
import subprocess

from .git import find_git
from .system import system

LISTING_SECONDS = 10
# A partial clone fetches what it lacks, through a program that its configuration may name.
NO_TRANSPORTS = {"GIT_ALLOW_PROTOCOL": "none"}


def without_filters(command: list[str], variables: dict[str, str], folder: str) -> list[str]:
    """The git command with every configured filter turned off. Git has no one option for that."""
    program = find_git()
    if program is None:
        raise ValueError("This machine has no git.")
    listed = subprocess.run(
        [program, "config", "-z", "--name-only", "--get-regexp", r"^filter\."],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, **variables},
        cwd=folder,
        timeout=LISTING_SECONDS,
        creationflags=system.NO_WINDOW,
    )
    names = os.fsdecode(listed.stdout).split("\0")[:-1]
    # The exit code is 1 if there are none, and -c would end a name at its first equals sign.
    if listed.returncode not in (0, 1) or any("=" in name for name in names):
        why = listed.stderr.decode("utf-8", "replace")
        raise ValueError(f"Git's filters cannot be turned off, so nothing ran. {why}".strip())
    return [program, *(word for name in names for word in ("-c", f"{name}=")), *command[1:]]
