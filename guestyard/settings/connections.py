"""The bounds on terminals, forwarded ports and screens."""

from typing import Annotated

from pydantic import Field

from guestyard.settings.fields import Positive, Seconds, Section


class ConnectionSettings(Section):
    # The runner watches them with select(), which takes 512 sockets on Windows.
    per_job: Annotated[Positive, Field(le=256)] = 64
    per_process: Positive = 256
    idle_seconds: Seconds = 900
