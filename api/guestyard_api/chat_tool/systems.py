"""Spots a task that plainly belongs on the other operating system."""

import re

from guestyard.settings.fields import OperatingSystem

# Only what leaves no doubt: "windows" alone may be a program's.
_SIGNS: dict[OperatingSystem, re.Pattern[str]] = {
    "windows": re.compile(
        r"\.(?:ps1|psm1|bat|vbs|msi|exe)\b|\bpowershell\b|\bbatch (?:file|script)\b|\b[c-e]:\\\w"
        r"|\b(?:on|for) windows\b|\bwindows (?:1[01]|server|registry|service)\b",
        re.IGNORECASE,
    ),
    "linux": re.compile(
        r"\.(?:sh|deb)\b|\b(?:bash|systemd|systemctl|apt-get|apt install|crontab|ubuntu|debian|linux)\b",
        re.IGNORECASE,
    ),
}


def other_system(task: str, chosen: OperatingSystem) -> tuple[str, OperatingSystem] | None:
    """The telling words and the system that they point to, unless the task also speaks of the chosen one."""
    if not _SIGNS[chosen].search(task):
        for system, signs in _SIGNS.items():
            if found := signs.search(task):
                return found[0], system
    return None
