"""How much an archive is compressed depends on the link, and on whether it would shrink."""

import gzip
import os

import pytest

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import Packing, compression_level, fetch_archive
from guestyard_vmpool.runner.archive import BLOCK_BYTES, QUICK, STORED, THOROUGH, compressed


@pytest.mark.parametrize("level", [STORED, QUICK, THOROUGH])
def test_text_among_noise_shrinks_unless_it_is_to_be_stored(level):
    parts = [os.urandom(BLOCK_BYTES), b"some text " * BLOCK_BYTES, os.urandom(BLOCK_BYTES), b"", b"end"]
    archive = b"".join(compressed(parts, level))
    assert gzip.decompress(archive) == b"".join(parts)
    assert (len(archive) < 2.2 * BLOCK_BYTES) == (level != STORED)


async def test_text_is_compressed_for_a_guest_that_cannot_be_connected_to(box, monkeypatch):
    async def no_route(_folder):
        return None

    await box.do("yes some text | head -c 500000 > text")
    assert await compression_level(box.runner) == STORED

    monkeypatch.setattr(box.channel, "connect", no_route)
    runner, packing = RunnerClient(box.channel), Packing("new", "start", False, False, 10, 2**20)
    assert await compression_level(runner) == THOROUGH
    assert 0 < sum([len(piece) async for piece in fetch_archive(runner, packing)]) < 5000
    await runner.close()
