"""The bounds on terminals, forwarded ports and screens."""

from typing import Annotated

from pydantic import Field

from guestyard.settings.fields import Positive, Seconds, Section


class ConnectionSettings(Section):
    """Limits on open terminals, forwarded connections and screens. See docs/reference/looking-in.md."""

    # The runner watches them with select(), which takes 512 sockets on Windows.
    per_job: Annotated[Positive, Field(le=256)] = 64
    """The most connections that may be open to one job's guest."""
    per_process: Positive = 256
    """The most connections that may be open in one API process or worker."""
    idle_seconds: Seconds = 900
    """How long a connection stays open while no data passes."""
