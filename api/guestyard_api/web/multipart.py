"""Reads the one file of a multipart body as it arrives, with no copy in memory or on disk."""

from collections.abc import AsyncIterator
from email.message import Message
from email.utils import collapse_rfc2231_value

from fastapi import HTTPException, Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from starlette.requests import ClientDisconnect

from guestyard.types.errors import InvalidRequestError

# What a body may hold beside the file itself.
MAX_OVERHEAD_BYTES = 2**16
_USAGE = "send one file as multipart/form-data in the field `file`, as in: curl -F file=@report.csv"


def _parameter(headers: Message, header: str, name: str) -> str | None:
    value = headers.get_param(name, header=header)
    return collapse_rfc2231_value(value) if isinstance(value, tuple) else value


class FilePart:
    """`name` and `content_type` are known once `chunks` has ended."""

    def __init__(self, request: Request) -> None:
        self.name: str | None = None
        self.content_type: str | None = None
        self.size = 0
        self._request = request
        self._head = bytearray()
        self._unread: list[bytes] = []
        self._in_file = self._is_whole = False
        headers = Message()
        headers["Content-Type"] = request.headers.get("Content-Type", "")
        self._boundary = headers.get_boundary()
        if headers.get_content_type() != "multipart/form-data" or not self._boundary:
            raise InvalidRequestError("file", _USAGE)

    async def chunks(self) -> AsyncIterator[bytes]:
        received = 0
        try:
            parser = self._parser()
            async for data in self._request.stream():
                parser.write(data)
                received += len(data)
                if received > self.size + MAX_OVERHEAD_BYTES:
                    raise InvalidRequestError("file", _USAGE)
                if self._unread:
                    yield b"".join(self._unread)
                    self._unread.clear()
        except (FormParserError, UnicodeEncodeError):
            raise HTTPException(400, f"The body is not valid multipart data; {_USAGE}") from None
        except ClientDisconnect:
            raise HTTPException(400, "The body broke off.") from None
        if self.name is None:
            raise InvalidRequestError("file", _USAGE)
        if not self._is_whole:
            raise HTTPException(400, "The body broke off.")

    def _parser(self) -> MultipartParser:
        return MultipartParser(
            self._boundary or "",
            {
                "on_header_field": lambda data, start, end: self._head.extend(data[start:end]),
                "on_header_value": self._on_header_value,
                "on_header_end": lambda: self._head.extend(b"\n"),
                "on_headers_finished": self._on_headers,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
            },
        )

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if b":" not in self._head.rpartition(b"\n")[2]:
            self._head += b":"
        self._head += data[start:end]

    def _on_headers(self) -> None:
        headers = Message()
        for line in self._head.decode(errors="replace").split("\n"):
            name, _, value = line.partition(":")
            headers[name] = value
        self._head.clear()
        self._in_file = _parameter(headers, "Content-Disposition", "name") == "file"
        if self._in_file:
            if self.name is not None:
                raise InvalidRequestError("file", "send one file in each request")
            self.name = _parameter(headers, "Content-Disposition", "filename") or ""
            self.content_type = headers.get_content_type() if "Content-Type" in headers else None

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._unread.append(data[start:end])
            self.size += end - start

    def _on_part_end(self) -> None:
        self._is_whole |= self._in_file
