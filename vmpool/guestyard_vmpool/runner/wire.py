"""What the host and the runner exchange: messages on the link's streams, and sealed files."""

from __future__ import annotations

import hashlib
import json
import struct
from typing import Any

# Raise this when a request or the archive changes. A guest can outlive the version that started its runner.
VERSION = 4
HEAD_BYTES = 16 * 1024
TAIL_BYTES = 48 * 1024
LIVE_BYTES = 8 * 1024
# An output that is no longer than this is kept in no file, so it is never cut.
SHORT_OUTPUT_BYTES = 100
# The most that the file tools read, and that is kept of one output.
TEXT_FILE_BYTES = 16 * 2**20
# Exact output that is no longer than this comes with the result.
INLINE_BYTES = 8 * 1024
BEAT_SECONDS = 1.0
# The most of a file or an archive that one request or result carries.
BATCH_BYTES = 2**20
# The most that one message of a terminal or a forwarded port carries.
RELAY_BYTES = 2**17
# While it has such a stream the host beats too, because not every link tells the runner that it is dead.
HOST_BEAT_SECONDS = 20

_SIZES = struct.Struct("!II")


def message_start(fields: dict[str, Any], data_bytes: int = 0) -> bytes:
    """A message is two sizes, a JSON object, and any data. This is all of it but the data."""
    body = json.dumps(fields).encode()
    return _SIZES.pack(len(body), data_bytes) + body


def pop_message(buffer: bytearray, limit: int) -> tuple[bytes, bytes] | None:
    """The JSON and the data of the first message, or None until all of it is there."""
    if len(buffer) < _SIZES.size:
        return None
    body_bytes, data_bytes = _SIZES.unpack_from(buffer)
    if body_bytes + data_bytes > limit:
        raise ValueError(f"a message has more than {limit} bytes")
    middle = _SIZES.size + body_bytes
    end = middle + data_bytes
    if len(buffer) < end:
        return None
    with memoryview(buffer) as view:
        message = bytes(view[_SIZES.size : middle]), bytes(view[middle:end])
    del buffer[:end]
    return message


def seal(fields: dict[str, Any], data: bytes = b"") -> bytes:
    """A file of two lines, a SHA-256 and a JSON object, and then any data."""
    body = json.dumps(fields).encode() + (b"\n" + data if data else b"")
    return hashlib.sha256(body).hexdigest().encode() + b"\n" + body


def unseal(content: bytes) -> dict[str, Any] | None:
    """The fields, with any data as `data`. None for a file that is half written, or not ours."""
    checksum, _, body = content.partition(b"\n")
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        return None
    line, _, data = body.partition(b"\n")
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    return dict(fields, data=data) if data else fields


# In the result of a guided agent's write, before the name of the language.
BROKEN_SYNTAX = "Warning: the file is now invalid"
