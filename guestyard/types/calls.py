"""Calls that a job's owner makes in its guest: what is sent, and what comes back."""

import base64
import binascii
import hashlib
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from guestyard.types.requests import Arguments, Body, ReplayableTool, ShortText
from guestyard.types.tolerance import Open
from guestyard.types.transcript import CallStatus
from guestyard.types.variables import Variables

# The size of a request's body. Larger input goes in an upload.
MAX_CALL_BYTES = 8 * 2**20
# As in lua/call.lua: the calls that may be under way in one job, and how many more may bring them input.
MAX_OPEN_CALLS, MAX_OPEN_INPUTS = 64, 16
CALL_ID = r"^[0-9a-f]{32}$"

# Tools for programs. They move exact bytes, where the agent's tools move text.
ExactTool = Literal["exec", "send_input", "read_bytes", "write_bytes"]
StreamName = Literal["stdout", "stderr", "content"]
GuestProblem = Literal["not_found", "is_folder", "not_a_folder", "not_allowed", "too_large", "disk_full"]
CallProblem = Literal[GuestProblem, "job_ended"]


Filled = Annotated[str, Field(min_length=1)]


def call_id_of(idempotency_key: str) -> str:
    """So a caller can cancel a call before it has had any reply, and the guest runs each key once."""
    return hashlib.sha256(idempotency_key.encode()).hexdigest()[:32]


def _base64(text: str) -> str:
    try:
        base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("is not valid base64") from None
    return text


class Input(Body):
    """Bytes for the guest, in one of three forms."""

    text: str | None = None
    base64: Annotated[str, AfterValidator(_base64)] | None = None
    upload: ShortText | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for _, form in self) != 1:
            raise ValueError("send exactly one of text, base64 and upload")
        return self

    def size(self) -> int:
        """0 for an upload."""
        encoded = self.base64 or ""
        return len(self.text.encode()) if self.text else len(encoded.rstrip("=")) * 3 // 4

    def inline(self) -> bytes:
        """Empty for an upload."""
        return self.text.encode() if self.text else base64.b64decode(self.base64 or "")


Size = Annotated[int, Field(ge=0, lt=2**50)]


class ExecArguments(Body):
    # A script for the shell, or a program and its arguments.
    command: Filled | Annotated[list[str], Field(min_length=1)]
    input: Input | None = None
    # The standard input stays open after `input`, for `send_input`.
    more_input: bool = False
    cwd: Filled | None = None
    env: Variables = {}
    timeout_seconds: Annotated[float, Field(gt=0)] | None = None
    # Of each of the two streams.
    max_bytes: Size | None = None
    shell: Literal["powershell", "cmd"] | None = None


class SendInputArguments(Body):
    call_id: Annotated[str, Field(pattern=CALL_ID)]
    # How many bytes that call has been sent so far.
    offset: Size
    input: Input
    last: bool = False


class ReadBytesArguments(Body):
    path: Filled
    max_bytes: Size | None = None


class WriteBytesArguments(Body):
    path: Filled
    input: Input


ExactArguments = ExecArguments | SendInputArguments | ReadBytesArguments | WriteBytesArguments
EXACT_TOOLS: dict[str, type[ExactArguments]] = {
    "exec": ExecArguments,
    "send_input": SendInputArguments,
    "read_bytes": ReadBytesArguments,
    "write_bytes": WriteBytesArguments,
}


class CallRequest(Body):
    name: Literal[ReplayableTool, ExactTool]
    arguments: Arguments = {}
    # Word the `output` as the agent's own model would get it.
    for_model: bool = False


class Stream(BaseModel):
    """The bytes from `start` up to `size`: in `base64`, or at `url` if they are many."""

    start: int = 0
    size: int = 0
    # How many more the command wrote, which cannot be had.
    left_out: int = 0
    base64: str | None = None
    url: str | None = None

    @classmethod
    def of(cls, data: bytes, start: int = 0, left_out: int = 0) -> Self:
        encoded = base64.b64encode(data).decode()
        return cls(start=start, size=start + len(data), left_out=left_out, base64=encoded)


class CallResult(BaseModel):
    call_id: str
    status: Open[Literal[CallStatus, "running"]]
    # As text, with both streams together. A note in it says where some is left out.
    output: str = ""
    exit_code: int | None = None
    seconds: float = 0
    # Why it failed, where a program may want to know.
    problem: Open[CallProblem] | None = None
    stdout: Stream | None = None
    stderr: Stream | None = None
    # Of `read_bytes`.
    content: Stream | None = None
    # The PNG of the screen as the call left it, or of an image that it read.
    picture_url: str | None = None
    # The name of that PNG in the job's blobs.
    picture_id: str | None = None


def request_blob(call_id: str, fingerprint: str) -> str:
    return f"requests/{call_id}-{fingerprint}"


# The shelf for streams that are too long for a result, and for results that are too long for Redis.
OUTPUTS_SHELF = "outputs"


def output_blob(call_id: str, name: str) -> str:
    return f"{call_id}-{name}"
