import itertools
import os
import zlib

from guestyard.saves.deflating import deflated
from guestyard.saves.git import Git
from guestyard.saves.pack import PackWriter

NOISE = os.urandom(2 * 2**16 - 2)
# The last repeats the end of the noise, to which zlib must not think that it can refer.
BLOCKS = [b"", b"some text " * 4000, NOISE, NOISE[:40_000], NOISE[-100:]]


def test_any_mix_of_text_and_noise_is_one_zlib_stream_in_which_the_text_shrinks():
    for blocks in itertools.product(BLOCKS, repeat=3):
        stream = b"".join(deflated(blocks))
        assert zlib.decompress(stream) == b"".join(blocks)
        assert len(stream) < sum(len(each) for each in blocks if each is not BLOCKS[1]) + 2000


def test_git_takes_a_pack_with_stored_blocks(tmp_path):
    pack, git, content = PackWriter(tmp_path / "pack", ""), Git(tmp_path / "git"), b"".join(BLOCKS)
    stored = pack.add("blob", len(content), BLOCKS)
    pack.finish()
    git.create()
    git.run("index-pack", "--stdin", "--strict", given=[pack.path.read_bytes()])
    assert git.run("cat-file", "blob", stored.oid) == content
