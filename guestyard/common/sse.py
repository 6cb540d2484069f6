"""Reads server-sent events, from our API and from model servers."""

from collections.abc import AsyncIterable, AsyncIterator


async def read_sse(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The data of each complete event.

    Lines are split as bytes: httpx's line reader also breaks at U+2028, which JSON may hold unescaped.
    """
    buffer = bytearray()
    data: list[bytes] = []
    async for chunk in chunks:
        buffer += chunk
        if b"\n" not in chunk:
            continue
        *lines, buffer = buffer.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(bytes(line[5:].strip()))
            elif data and not line.strip():
                yield b"\n".join(data)
                data = []
