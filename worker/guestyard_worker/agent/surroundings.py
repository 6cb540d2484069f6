"""What the agent is told about its guest's network, variables and setup."""

from collections.abc import Iterable

from guestyard.types.jobs import Job
from guestyard.types.network import rule_in_words
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest

_SETUP_CHARACTERS = 600


def about_surroundings(job: Job, guest: Guest) -> str:
    """Only the names of variables, since an image's values are its operator's business."""
    parts = [f"The machine can reach {rule_in_words(guest.network)}."]
    if names := guest.variables.keys() - guest.secrets.keys():
        parts.append(f"These environment variables are set: {_listed(names)}.")
    if guest.secrets:
        parts.append(f"These secret environment variables are set: {_listed(guest.secrets)}.")
    if guest.masks:
        parts.append(
            "You see [secret:NAME] in place of a secret's value, and it becomes the value again in what you "
            "write. In commands, use the variable. Put no secret in a file unless the task needs that."
        )
    if job.setup:
        commands = guest.masks.hide("; ".join(job.setup))
        parts.append(f"This setup has already run: {one_line(commands, _SETUP_CHARACTERS)}")
    return " ".join(parts)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
