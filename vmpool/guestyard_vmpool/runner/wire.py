"""The format of every file that the host and the runner exchange: a SHA-256, a newline, then JSON."""

from __future__ import annotations

import hashlib
import json
from typing import Any

# Raise this when a request or the archive changes. A guest can outlive the version that started its runner.
VERSION = 2
HEAD_BYTES = 16 * 1024
TAIL_BYTES = 48 * 1024
LIVE_BYTES = 8 * 1024
BEAT_SECONDS = 1.0


def seal(message: dict[str, Any]) -> bytes:
    body = json.dumps(message).encode()
    return hashlib.sha256(body).hexdigest().encode() + b"\n" + body


def unseal(data: bytes) -> dict[str, Any] | None:
    """None for a file that is half written, or not ours."""
    checksum, _, body = data.partition(b"\n")
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        return None
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None
