"""Runs inside a sandbox and does what QEMU's guest agent does in a VM: files, and starting programs.
It also hands the runner its links.

Standard input is a listening socket. Each connection carries one request, a JSON line and then any data,
and one reply: b"+" and any data, or b"-" and an error. Standard library only.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

CLIENT_SECONDS = 2


def _pass_on(folder: str, passed: list[tuple[int, int, bytes]]) -> bytes:
    """Gives the runner the socket that came with the request."""
    # From its folder, because a socket's whole path may be too long.
    os.chdir(folder)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as runner:
            runner.settimeout(CLIENT_SECONDS)
            runner.sendmsg([b"."], passed, 0, "link")
    finally:
        os.chdir("/")
    return b"."


def _handle(request: dict[str, Any], data: bytes, passed: list[tuple[int, int, bytes]]) -> bytes:
    if request["do"] == "link":
        return _pass_on(request["folder"], passed)
    if request["do"] == "start_python":
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-I", "-S", *request["arguments"]]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        return b""

    # Not blocking, in case the path has become a FIFO.
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NONBLOCK, 0o600)

    if request["do"] == "write":
        os.makedirs(os.path.dirname(request["path"]), exist_ok=True)
        with open(request["path"], "wb", opener=opener) as target:
            target.write(data)
        return b""
    with open(request["path"], "rb", opener=opener) as source:
        return source.read(request["limit"]) or b""


def _serve(connection: socket.socket) -> None:
    # One client at a time needs no thread, which a full process table would refuse.
    connection.settimeout(CLIENT_SECONDS)
    first, passed, _, _ = connection.recvmsg(1, socket.CMSG_LEN(4))
    try:
        with connection.makefile("rb") as stream:
            request, data = json.loads(first + stream.readline()), stream.read()
        reply = b"+" + _handle(request, data, passed)
    except FileNotFoundError:
        reply = b"-missing"
    except OSError as error:
        reply = b"-" + str(error).encode("utf-8", "replace")
    finally:
        for _, _, descriptor in passed:
            os.close(int.from_bytes(descriptor, sys.byteorder))
    connection.sendall(reply)


def main() -> None:
    listener = socket.socket(fileno=0)
    while True:
        with suppress(OSError, ValueError), listener.accept()[0] as connection:
            _serve(connection)


if __name__ == "__main__":
    main()
