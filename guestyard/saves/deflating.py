"""Deflates an object for a pack, and spends no time on the parts of it that would not shrink."""

import struct
import zlib
from collections.abc import Iterable, Iterator

_LEVEL = 1
_ZLIB_HEADER = b"\x78\x01"
_MOST_STORED_BYTES = 2**16 - 1
# Below this, trying a sample would save too little.
_LEAST_SAMPLED_BYTES = 2**15


def _would_shrink(block: bytes) -> bool:
    if len(block) < _LEAST_SAMPLED_BYTES:
        return True
    sample = b"".join(block[start : start + 512] for start in range(0, len(block), len(block) // 8))
    return len(zlib.compress(sample, _LEVEL)) < 0.97 * len(sample)


def deflated(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """One zlib stream. zlib is at its slowest on images and zips, so they go in deflate's stored blocks."""
    deflater, checksum, has_input = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS), zlib.adler32(b""), False
    yield _ZLIB_HEADER
    for block in blocks:
        checksum = zlib.adler32(block, checksum)
        if _would_shrink(block):
            has_input = True
            yield deflater.compress(block)
            continue
        if has_input:
            # This ends on a whole byte, and nothing later refers back across it.
            yield deflater.flush(zlib.Z_FULL_FLUSH)
            has_input = False
        parts: list[bytes | memoryview] = []
        for start in range(0, len(block), _MOST_STORED_BYTES):
            part = memoryview(block)[start : start + _MOST_STORED_BYTES]
            parts += struct.pack("<BHH", 0, len(part), len(part) ^ 0xFFFF), part
        yield b"".join(parts)
    yield deflater.flush() + struct.pack(">I", checksum)
