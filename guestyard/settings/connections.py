"""The bounds on terminals, forwarded ports and screens."""

from guestyard.settings.fields import Positive, Seconds, Section


class ConnectionSettings(Section):
    per_job: Positive = 64
    per_process: Positive = 256
    idle_seconds: Seconds = 900
