import json
from pathlib import Path

import pytest

from guestyard.types.masks import Masks
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.runner import kept_output
from guestyard_vmpool.runner.terminal import Terminal


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "guestyard"


def captured(*pieces, name="1.txt", **request):
    capture = kept_output.capture_for({"as_shown": True, "keep_as": name, **request})
    for piece in pieces:
        capture.add(piece)
    return RunResult.model_validate_json(json.dumps({"state": "exited", **capture.final()}))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("a\tb  \n\né 🌍", "a\tb  \n\né 🌍"),
        ("one\r\ntwo\r\r\n", "one\ntwo\n"),
        ("\r 10%\r 55%\nWARNING\n\r100%\r", " 55%\nWARNING\n100%"),
        ("long text\rab\n", "abng text\n"),
        ("long text\r\x1b[Kab\nlong\x1b[2K\x1b[1Gc", "ab\nc"),
        ("\x1b[1;31mred\x1b(B\x1b[m \x1b[?25lplain\x07", "red plain"),
        ("\x1b]8;;http://example.org\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07end", "link end"),
        ("wait |\b/\b-\bok", "wait ok"),
        ("a 1\nb 1\n\x1b[2Aa 2\n\x1b[1B\x1b[Fb 2\n", "a 2\nb 2\n"),
        ("kept\nbar\nbar\x1b[A\r\x1b[Jdone\n\x1b[2J\x1b[H", "kept\ndone\n"),
        ("a\x1b[3Cb\x1b[2Dc", "a  cb"),
        ("a\0b\x1b", "a\ufffdb"),
    ],
)
def test_output_becomes_what_a_terminal_shows_however_it_is_split(written, shown):
    data = written.encode()
    for size in (1, 2, 3, 1000):
        terminal = Terminal()
        parts = [terminal.feed(data[start : start + size]) for start in range(0, len(data), size)]
        assert b"".join([*parts, terminal.end()]).decode() == shown


def test_a_line_between_more_frames_than_a_result_holds_is_not_lost(folder):
    frames = b"\r\x1b[32m####################\x1b[0m" * 3000
    result = captured(frames, b"\nWARNING\n", frames)

    assert (result.shown.text(), result.kept) == (f"{'#' * 20}\nWARNING\n{'#' * 20}", None)
    assert result.total == 2 * len(frames) + 9


def test_plain_output_is_kept_exactly_and_sent_once(folder):
    pieces = [b"".join(b"%d\n" % n for n in range(30_000)), b"x" * 200_000, b"y\n"]
    result = captured(*pieces)

    assert (Path(result.kept.path).read_bytes(), result.kept.is_whole) == (b"".join(pieces), True)
    assert result.shown is None


def test_a_kept_file_holds_no_secret_even_one_that_colours_or_frames_split(folder):
    masks = Masks([("KEY", "hunter2222"), ("WORD", "secret")]).texts
    captured(
        b"hunter", b"2222 hun\x1b[31mter22\x1b[m22 secret\n", b"hunter2222\rxx\n", b"." * 99, masks=masks
    )

    assert (folder / "1.txt").read_text().split("\n")[:2] == [
        "[secret:KEY] [secret:KEY] [secret:WORD]",
        "xxecret:KEY]",
    ]


def test_kept_files_are_limited_in_size_and_in_total(folder, monkeypatch):
    monkeypatch.setattr(kept_output, "TEXT_FILE_BYTES", 1000)
    monkeypatch.setattr(kept_output, "MAX_TOTAL_BYTES", 4000)
    folder.mkdir()
    (folder / "not ours").write_text("€" * 333)
    for number in range(9):
        result = captured("€".encode() * 900, name=f"{number}.txt")

    assert (result.kept.size, result.kept.is_whole, result.text()) == (999, False, "€" * 900)
    assert [each.read_text() for each in folder.iterdir()] == ["€" * 333] * 5
    assert {"8.txt", "not ours"} < {each.name for each in folder.iterdir()}


def test_an_output_that_cannot_be_kept_is_still_given(folder):
    folder.touch()
    result = captured(b"x" * 999)
    assert (result.text(), result.kept) == ("x" * 999, None)


async def test_a_flood_leaves_most_of_a_small_disk_free(make_box):
    box = await make_box(disk_mb=8)
    result = await box.shell("head -c 9M /dev/zero | tr '\\0' x", keep_as="1.txt")

    assert (result.exit_code, result.kept.path, result.kept.is_whole) == (0, "/tmp/guestyard/1.txt", False)
    await box.do("head -c 6M /dev/zero > work")
