"""A runner's result as the host reads it, and its bytes as text that splits no character."""

import codecs
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field, model_validator

from guestyard.types.calls import GuestProblem, StreamName
from guestyard.types.text import gap, storable

Count = Annotated[int, Field(ge=0, lt=2**50)]
GuestPath = Annotated[str, Field(max_length=4096), AfterValidator(storable)]
_Paths = Annotated[list[Annotated[GuestPath, Field(max_length=1000)]], Field(max_length=20)]


@dataclass(frozen=True)
class Chunk:
    """New output, the number of bytes missing before it, and the offset where it ends."""

    text: str
    skipped: int
    end: int


def _decode(data: bytes, *, cut_start: bool, cut_end: bool) -> tuple[str, int, int]:
    """The text, and how many bytes of a split character were left off its start and its end."""
    start = 0
    while cut_start and start < min(3, len(data)) and data[start] & 0xC0 == 0x80:
        start += 1
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data[start:], final=not cut_end)
    return storable(text), start, len(decoder.getstate()[0])


class Output(BaseModel):
    # `head` is the start of the output and `tail` its end. Between them lies what `total` adds.
    total: Annotated[int, Field(lt=2**50)] = 0
    head: Base64Bytes = b""
    tail: Base64Bytes = b""

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self._gap < 0:
            raise ValueError("more output than its total")
        return self

    @property
    def _gap(self) -> int:
        return self.total - len(self.head) - len(self.tail)

    @property
    def is_cut(self) -> bool:
        return self._gap > 0

    def text(self) -> str:
        if not self._gap:
            return _decode(self.head + self.tail, cut_start=False, cut_end=False)[0]
        head, _, before = _decode(self.head, cut_start=False, cut_end=True)
        tail, behind, _ = _decode(self.tail, cut_start=True, cut_end=False)
        return head + gap(before + self._gap + behind, "bytes") + tail


class KeptFile(BaseModel):
    path: GuestPath
    size: Count
    # False if the output was longer than the file may be.
    is_whole: bool


class ChangedFiles(BaseModel):
    created: _Paths
    changed: _Paths
    deleted: _Paths
    more: Count


class PagePlace(BaseModel):
    """Where a page starts, counted from 1, and how many lines its file has."""

    line: Count
    column: Count
    lines: Count
    is_last: bool


class Spooled(BaseModel):
    """Exact bytes that the runner holds. A few come with the result."""

    size: Count
    left_out: Count = 0
    data: Base64Bytes | None = None

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.data is not None and len(self.data) != self.size:
            raise ValueError("other data than its size")
        return self


class RunResult(Output):
    model_config = ConfigDict(allow_inf_nan=False)

    state: Literal["running", "exited", "timeout", "cancelled", "not_started", "interrupted", "refused"]
    exit_code: Annotated[int, Field(ge=-(2**31), lt=2**32)] | None = None
    seconds: Annotated[float, Field(ge=0, le=10**9)] = 0
    # Of a command, if asked for: its output as a terminal shows it, and the file that has all of that.
    shown: Output | None = None
    kept: KeptFile | None = None
    # Of a guided agent's command or write, if the project is small enough to watch.
    changes: ChangedFiles | None = None
    # Of `read_file`: where the page is, or else the path of a file that is an image.
    page: PagePlace | None = None
    image: GuestPath | None = None
    # Of `exec`, `read_bytes` and `write_bytes`.
    streams: dict[StreamName, Spooled] = {}
    problem: GuestProblem | None = None

    def since(self, offset: int) -> Chunk | None:
        """What is new for a reader who has had `offset` bytes."""
        known = self.tail if self._gap else self.head + self.tail
        begins = self.total - len(known)
        missing = max(begins - offset, 0)
        text, split, held = _decode(
            known[max(offset - begins, 0) :], cut_start=missing > 0, cut_end=self.state == "running"
        )
        return Chunk(text, missing + split, self.total - held) if text else None
