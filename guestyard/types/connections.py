"""What passes over a connection to a guest: bytes, and a few notices that keep their place among them."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

# The WebSocket subprotocol. A browser offers its key, and any user, as more: a prefix, and then base64url.
PROTOCOL, KEY_PREFIX, USER_PREFIX = "guestyard", "guestyard.key.", "guestyard.user."
# The most that one WebSocket message may hold, and the most that the service and its client put in one.
MAX_MESSAGE_BYTES, PIECE_BYTES = 2**20, 2**17
DEFAULT_TERM = "xterm-256color"
TERM_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9+._-]{0,63}$"

Cells = Annotated[int, Field(ge=1, le=10_000)]
Term = Annotated[str, Field(pattern=TERM_PATTERN)]


class PortTarget(BaseModel):
    type: Literal["port"] = "port"
    port: Annotated[int, Field(ge=1, le=65535)]


class TerminalTarget(BaseModel):
    type: Literal["terminal"] = "terminal"
    rows: Cells = 24
    columns: Cells = 80
    term: Term = DEFAULT_TERM


class ScreenTarget(BaseModel):
    type: Literal["screen"] = "screen"


Target = Annotated[PortTarget | TerminalTarget | ScreenTarget, Field(discriminator="type")]


class Open(BaseModel):
    """The first thing that a caller gets, unless the connection is refused."""

    type: Literal["open"] = "open"


class End(BaseModel):
    """No more bytes come this way. The other way stays open."""

    type: Literal["end"] = "end"


class Resize(BaseModel):
    type: Literal["resize"] = "resize"
    rows: Cells
    columns: Cells


class Closed(BaseModel):
    """The last thing on a connection. If it was refused or cut, `status` is the nearest HTTP status."""

    type: Literal["closed"] = "closed"
    exit_code: int | None = None
    status: int | None = None
    detail: str | None = None

    @classmethod
    def because(cls, status: int, detail: str) -> "Closed":
        return cls(status=status, detail=detail)


Notice = Open | End | Resize | Closed
Piece = bytes | Notice

NOTICES: TypeAdapter[Notice] = TypeAdapter(Annotated[Notice, Field(discriminator="type")])


def notice_json(notice: Notice) -> str:
    return notice.model_dump_json(exclude_none=True)
