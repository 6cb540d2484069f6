"""A job's guest in the caller's own hands: its commands, its files and the agent's tools."""

import asyncio
import base64
import codecs
import errno
import io
import math
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import anyio

from guestyard.client.calls import CANCEL_SECONDS, OnBytes, PendingCall
from guestyard.client.connection import Connection
from guestyard.common.tasks import background
from guestyard.types.calls import MAX_OPEN_CALLS, MAX_OPEN_INPUTS, CallResult
from guestyard.types.errors import (
    ApiError,
    CallError,
    GuestFileError,
    GuestFileNotFoundError,
    GuestFileTooLargeError,
    GuestIsADirectoryError,
    GuestNotADirectoryError,
    GuestPermissionError,
    GuestyardError,
)
from guestyard.types.jobs import Job
from guestyard.types.text import gap
from guestyard.types.transcript import CallStatus

# More than this is uploaded first.
INLINE_INPUT_BYTES = 256 * 1024

_FILE_ERRORS: dict[str | None, tuple[type[GuestFileError], int]] = {
    "not_found": (GuestFileNotFoundError, errno.ENOENT),
    "is_folder": (GuestIsADirectoryError, errno.EISDIR),
    "not_a_folder": (GuestNotADirectoryError, errno.ENOTDIR),
    "not_allowed": (GuestPermissionError, errno.EACCES),
    "too_large": (GuestFileTooLargeError, errno.EFBIG),
    "disk_full": (GuestFileError, errno.ENOSPC),
}

OnText = Callable[[str], object]


@dataclass(frozen=True, repr=False)
class Ran:
    """What came of a command. `exit_code` is None unless it ended by itself, and `status` then says why."""

    status: CallStatus
    exit_code: int | None
    seconds: float
    stdout_bytes: bytes
    stderr_bytes: bytes
    # How many more bytes it wrote to each, beyond the limit.
    stdout_left_out: int = 0
    stderr_left_out: int = 0

    @property
    def timed_out(self) -> bool:
        return self.status == "timeout"

    @property
    def is_cut(self) -> bool:
        return bool(self.stdout_left_out or self.stderr_left_out)

    @cached_property
    def stdout(self) -> str:
        """As UTF-8. If it is cut, it ends with a note that says so."""
        return _text(self.stdout_bytes, self.stdout_left_out)

    @cached_property
    def stderr(self) -> str:
        return _text(self.stderr_bytes, self.stderr_left_out)

    def __repr__(self) -> str:
        streams = f"stdout={self.stdout[:200]!r}, stderr={self.stderr[:200]!r}"
        return f"Ran(status={self.status!r}, exit_code={self.exit_code}, {streams})"


class AsyncGuest:
    """Any number of calls may be under way at once. Each runs at most once, whatever fails meanwhile.

    A relative path starts at the project folder. Cancelling a call stops its command.
    """

    def __init__(self, api: Connection, job_id: str, job_path: str) -> None:
        self.job_id = job_id
        # The job as it ended, once the block that made it has been left.
        self.job: Job | None = None
        self._api, self._path = api, job_path
        self._slots, self._input_slots = asyncio.Semaphore(MAX_OPEN_CALLS), asyncio.Semaphore(MAX_OPEN_INPUTS)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        input: bytes | str | AsyncIterable[bytes] | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        max_bytes: int | None = None,
        shell: str | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_bytes: OnBytes | None = None,
    ) -> Ran:
        """Run a script in the guest's shell, or a program with its arguments.

        Raises CallError if it cannot start, or if the job ends under it.
        `on_stdout` and `on_stderr` get the text as it comes. `on_bytes` gets a stream's name and its bytes.
        """
        kept = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
        readers = {"stdout": _TextReader(on_stdout), "stderr": _TextReader(on_stderr)}

        def take(name: str, data: bytes) -> None:
            kept[name].write(data)
            readers[name].feed(data)
            if on_bytes:
                on_bytes(name, data)

        # JSON has no word for infinity.
        timeout = None if timeout == math.inf else timeout
        words = command if isinstance(command, str) else list(command)
        options = {"cwd": cwd, "env": env and dict(env), "timeout_seconds": timeout, "max_bytes": max_bytes}
        arguments = {"command": words, "shell": shell, **options}
        result = await self._exec(arguments, input, take, is_live=bool(on_stdout or on_stderr or on_bytes))
        if result.stdout is None and (result.problem or result.status in ("failed", "uncertain")):
            raise CallError(result.output, result.status)
        if result.problem == "job_ended":
            raise CallError("The job ended, which stopped this command.", result.status)
        for reader in readers.values():
            reader.feed(b"", is_last=True)
        left_out = (
            max(stream.size + stream.left_out - file.tell(), 0) if stream else 0
            for stream, file in zip((result.stdout, result.stderr), kept.values(), strict=True)
        )
        assert result.status != "running"
        streams = kept["stdout"].getvalue(), kept["stderr"].getvalue()
        return Ran(result.status, result.exit_code, result.seconds, *streams, *left_out)

    async def read(self, path: str, *, max_bytes: int | None = None) -> bytes:
        """Raises a GuestFileError, which is also a FileNotFoundError or the like where one fits."""
        content = io.BytesIO()

        def take(_name: str, data: bytes) -> None:
            content.write(data)

        body = _body("read_bytes", {"path": path, "max_bytes": max_bytes})
        _check(await self._new_call("read_bytes").make(body, take), path)
        return content.getvalue()

    async def write(self, path: str, content: bytes | str) -> None:
        """Makes the folders above it. Text is written as UTF-8. Raises what `read` does."""
        try:
            async with self._as_input(content) as given:
                body = _body("write_bytes", {"path": path, "input": given})
                _check(await self._new_call("write_bytes").make(body), path)
        except ApiError as error:
            if error.status != 413:
                raise
            raise GuestFileTooLargeError(f"{path}: {error.detail}", errno.EFBIG, path) from None

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        for_model: bool = False,
        idempotency_key: str | None = None,
        **more: Any,
    ) -> CallResult:
        """Run any of the guest's tools, as in `call("click", x=10, y=20)`. Its `status` says how it went."""
        body = {**_body(name, {**(arguments or {}), **more}), "for_model": for_model}
        return await self._new_call(name, idempotency_key).make(body)

    async def picture(self, result: CallResult) -> bytes | None:
        """The PNG that came with a call's result, such as the screen after a click."""
        if result.picture_url is None:
            return None
        await self._api.fetch(f"{self._path}/calls/{result.call_id}/picture", png := io.BytesIO())
        return png.getvalue()

    async def screenshot(self) -> bytes:
        """The screen, as a PNG."""
        result = await self.call("screenshot")
        if (png := await self.picture(result)) is None:
            raise CallError(result.output, result.status)
        return png

    async def keep_alive(self) -> None:
        """Count as a use of the guest, so that `limits.idle_seconds` starts again."""
        await self._api.request("POST", f"{self._path}/keep-alive")

    def _new_call(self, name: str, key: str | None = None) -> PendingCall:
        return PendingCall(
            self._api, self._path, self._input_slots if name == "send_input" else self._slots, key
        )

    async def _exec(
        self,
        arguments: dict[str, Any],
        given: bytes | str | AsyncIterable[bytes] | None,
        on_bytes: OnBytes,
        *,
        is_live: bool,
    ) -> CallResult:
        call = self._new_call("exec")
        if not isinstance(given, AsyncIterable):
            async with self._as_input(given) as sent:
                return await call.make(_body("exec", {**arguments, "input": sent}), on_bytes, is_live=is_live)
        failures: list[Exception] = []

        async def feed() -> None:
            try:
                await self._feed(call.id, given)
            except Exception as error:
                # A command must not take a part of its input for the whole, or wait for the rest.
                failures.append(error)
                await call.cancel()

        async with background(feed()):
            result = await call.make(
                _body("exec", {**arguments, "more_input": True}), on_bytes, is_live=is_live
            )
        if failures and result.status == "cancelled" and not result.problem:
            raise failures[0]
        return result

    async def _feed(self, call_id: str, pieces: AsyncIterable[bytes]) -> None:
        offset = 0

        async def send(piece: bytes, *, last: bool) -> None:
            async with self._as_input(piece) as given:
                body = _body(
                    "send_input", {"call_id": call_id, "offset": offset, "input": given, "last": last}
                )
                if (result := await self._new_call("send_input").make(body)).status != "ok":
                    raise CallError(result.output, result.status)

        async for piece in pieces:
            if piece:
                await send(piece, last=False)
                offset += len(piece)
        await send(b"", last=True)

    @asynccontextmanager
    async def _as_input(self, content: bytes | str | None) -> AsyncIterator[dict[str, str] | None]:
        data = content.encode() if isinstance(content, str) else content
        if data is None or len(data) <= INLINE_INPUT_BYTES:
            yield None if data is None else {"base64": base64.b64encode(data).decode()}
            return
        upload = await self._api.request("POST", "/v1/uploads", files={"file": ("input", io.BytesIO(data))})
        try:
            yield {"upload": upload["id"]}
        finally:
            # Otherwise it counts against the owner's quota until it expires.
            with anyio.move_on_after(CANCEL_SECONDS, shield=True), suppress(GuestyardError):
                await self._api.request("DELETE", f"/v1/uploads/{upload['id']}")


class _TextReader:
    """A character may be split between two pieces."""

    def __init__(self, on_text: OnText | None) -> None:
        self._on_text, self._decoder = on_text, codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, data: bytes, *, is_last: bool = False) -> None:
        if self._on_text and (text := self._decoder.decode(data, is_last)):
            self._on_text(text)


def _text(data: bytes, left_out: int) -> str:
    return data.decode(errors="replace") + (gap(left_out, "bytes") if left_out else "")


def _body(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": name, "arguments": {key: value for key, value in arguments.items() if value is not None}}


def _check(result: CallResult, path: str) -> None:
    if result.status == "ok":
        return
    if result.status != "failed":
        raise CallError(result.output or f"The call on {path} was {result.status}.", result.status)
    kind, number = _FILE_ERRORS.get(result.problem, (GuestFileError, errno.EIO))
    raise kind(result.output, number, path)
