"""What a tool that acts on a guest is given, and what it gives back."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from PIL import Image

from guestyard.types.transcript import CallStatus, FileChanges, KeptOutput, Page, Screenshot
from guestyard_vmpool.guest import CallKey, Guest, OnOutput
from guestyard_vmpool.link.output import RunResult
from guestyard_worker.tools.tool import Tool

_STATUS: dict[str, CallStatus] = {
    "timeout": "timeout",
    "cancelled": "cancelled",
    "interrupted": "interrupted",
    "not_started": "failed",
    "refused": "refused",
}


@dataclass(frozen=True)
class GuestCall:
    key: CallKey
    # How long a command may run.
    seconds: float
    on_output: OnOutput | None = None
    # Finds the screenshot that the caller's coordinates refer to.
    seen: Callable[[], Screenshot | None] = lambda: None
    # A model gets output as a terminal shows it, and shorter pages. A program gets the text as it is.
    is_for_model: bool = False
    # Gives the name of the file in which to keep a long output, if it is to be kept.
    keep_as: Callable[[], str | None] = lambda: None
    # Whether a person has had the screen since the caller's last screenshot.
    is_outdated: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class ToolResult:
    status: CallStatus
    output: str
    exit_code: int | None = None
    seconds: float = 0
    # The screen as the call left it.
    picture: Image.Image | None = None
    # An image file that it read.
    image: Image.Image | None = None
    page: Page | None = None
    kept: KeptOutput | None = None
    changes: FileChanges | None = None

    @classmethod
    def of(cls, run: RunResult) -> Self:
        status = _STATUS.get(run.state, "failed" if run.exit_code else "ok")
        output = run.shown or run
        kept = KeptOutput(**run.kept.model_dump(), is_cut=output.is_cut) if run.kept else None
        changes = FileChanges(**run.changes.model_dump()) if run.changes else None
        return cls(status, output.text(), run.exit_code, round(run.seconds, 3), kept=kept, changes=changes)


class GuestTool(Tool):
    @abstractmethod
    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult: ...

    async def resume(self, guest: Guest, call: GuestCall) -> ToolResult:
        """Go on with a call that an earlier attempt started. A guest performs each key only once."""
        return await self.perform(guest, call)

    async def stop(self, guest: Guest, key: CallKey) -> ToolResult:
        """End a call that was cut off. The status is `cancelled` unless it had just ended by itself."""
        return ToolResult.of(await guest.cancel(key))
