"""The runner's file operations, called in this process on real files."""

import base64
import codecs
import json
import os
import random
import re
import resource
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from guestyard.types.masks import Masks
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.runner.capture import Capture
from guestyard_vmpool.runner.files import use_file

FILE = Path("a")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def use(operation, path="a", **fields):
    capture = Capture(fields.get("masks"))
    result = use_file({"operation": f"{operation}_file", "path": path, **fields}, capture)
    return RunResult.model_validate_json(json.dumps({"state": "exited", **capture.final(), **result}))


def refusal(operation, path="a", **fields):
    with pytest.raises(ValueError, match=r"\w") as caught:
        use(operation, path, **fields)
    return str(caught.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "cp1252"),
    ],
)
def test_every_change_keeps_the_encoding_the_mark_and_the_line_ends(mark, encoding, newline):
    def saved(text):
        return mark + text.replace("\n", newline).encode(encoding)

    named = {"encoding": encoding} if encoding == "cp1252" else {}
    FILE.write_bytes(saved("café\ntwo\nthree"))
    assert use("read", **named).text().splitlines() == ["café", "two", "three"]
    use("edit", old="café\ntwo", new="thé\n2\n2½", **named)
    use("edit", old="three", new="3\n4", **named)
    assert FILE.read_bytes() == saved("thé\n2\n2½\n3\n4")
    use("append", content="\nß\n", **named)
    assert FILE.read_bytes() == saved("thé\n2\n2½\n3\n4\nß\n")
    use("write", content="ö\nend", **named)
    assert FILE.read_bytes() == saved("ö\nend")


@pytest.mark.parametrize(
    ("operation", "fields", "expected"),
    [
        ("edit", {"old": "a\nb\nc", "new": "a\nB\nc"}, b"a\r\nB\nc\r\nd\ne"),
        ("edit", {"old": "b\n", "new": ""}, b"a\r\nc\r\nd\ne"),
        ("edit", {"old": "c", "new": "c\nnew"}, b"a\r\nb\nc\r\nnew\r\nd\ne"),
        ("edit", {"old": "b", "new": "b\nnew"}, b"a\r\nb\nnew\nc\r\nd\ne"),
        ("edit", {"old": "c\r\n", "new": "c\n"}, b"a\r\nb\nc\nd\ne"),
        ("edit", {"old": "b\r\nc", "new": "B\r\nC"}, b"a\r\nB\nC\r\nd\ne"),
        ("write", {"content": "b\nc\nD\ne\n"}, b"b\nc\r\nD\ne\n"),
        ("write", {"content": "b\nc\n", "verbatim": True}, b"b\nc\n"),
    ],
)
def test_each_line_of_a_mixed_file_keeps_its_own_end(operation, fields, expected):
    FILE.write_bytes(b"a\r\nb\nc\r\nd\ne")
    use(operation, **fields)
    assert FILE.read_bytes() == expected


def test_a_long_mixed_file_of_lines_that_repeat_is_rewritten_with_each_lines_end():
    def lines(step):
        return [b"%d" % (number * step % 150) for number in range(15000)]

    def saved(texts):
        return b"".join(text + (b"\r\n" if int(text) % 2 else b"\n") for text in texts)

    FILE.write_bytes(saved(lines(7)))
    # A diff of these two takes minutes.
    use("write", content=b"".join(text + b"\n" for text in lines(11)).decode())
    assert FILE.read_bytes() == saved(lines(11))


def test_an_edit_never_starts_in_the_middle_of_a_character():
    before = "ア=1\n表示\nsize=2\n".encode("shift_jis")
    FILE.write_bytes(before)
    for second_byte in ("A=1", "\\"):
        assert "Add the argument encoding" in refusal("edit", old=second_byte, new="x")
    use("edit", old="size=2", new="size=3")
    assert FILE.read_bytes() == before.replace(b"=2", b"=3")


@pytest.mark.parametrize(("named", "saved_as"), [("utf-16", "utf-16-le"), ("utf-8-sig", "utf-8")])
def test_a_file_with_no_mark_gets_none_from_the_name_of_its_encoding(named, saved_as):
    FILE.write_bytes("é\n".encode(saved_as))
    use("append", content="ö\n", encoding=named)
    use("edit", old="é", new="e", encoding=named)
    assert FILE.read_bytes() == "e\nö\n".encode(saved_as)


def test_a_file_that_belies_its_mark_is_not_answered_with_advice_that_cannot_work():
    FILE.write_bytes(codecs.BOM_UTF8 + b"K\xf6ln")
    assert refusal("read", encoding="cp1252").endswith("mark says that it is. Use the shell.")


def test_a_legacy_encoding_is_never_guessed_or_mixed_with_another():
    FILE.write_bytes(b"limit=1\ncity=K\xf6ln\n")
    for operation, fields in [
        ("read", {}),
        ("edit", {"old": "limit=1", "new": "Straße"}),
        ("edit", {"old": "Köln", "new": "Bonn"}),
        ("append", {"content": "ß"}),
        ("write", {"content": "ß"}),
    ]:
        assert refusal(operation, **fields).startswith("a is not in UTF-8: line 2 has the byte 0xF6. Add")
    assert "cp1252, has no '日'" in refusal("edit", old="1", new="日", encoding="cp1252")
    assert "no encoding named base64" in refusal("write", content="", encoding="base64")

    use("edit", old="limit=1", new="limit=2")
    assert FILE.read_bytes() == b"limit=2\ncity=K\xf6ln\n"
    assert use("read", limit=1).text() == "limit=2\n"
    assert use("read", offset=2, verbatim=True).text() == "city=K\ufffdln\n"


def test_modes_links_and_attributes_stay():
    for name in ("a", "linked"):
        Path(name).write_text("old text")
        Path(name).chmod(0o2750)
    os.link("linked", "twin")
    Path("pointer").symlink_to("a")
    # Not every file system has these.
    with suppress(OSError):
        os.setxattr("a", "user.origin", b"kept")
    attributes = {name: os.getxattr("a", name) for name in os.listxattr("a")}

    for name in ("pointer", "twin"):
        use("write", name, content="a much longer text")
        use("edit", name, old="much longer ", new="")
    assert {each.name: (each.read_text(), each.stat().st_mode & 0o7777) for each in Path().iterdir()} == (
        dict.fromkeys(("a", "pointer", "linked", "twin"), ("a text", 0o2750))
    )
    assert (Path("pointer").is_symlink(), Path("twin").samefile("linked")) == (True, True)
    assert {name: os.getxattr("a", name) for name in os.listxattr("a")} == attributes


def test_a_file_of_another_owner_stays_theirs():
    FILE.write_text("old")
    # Only root can give a file away. Anyone else uses one of their own groups.
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=os.getegid()))
    os.chown(FILE, *owner)
    use("write", content="new")
    assert (FILE.stat().st_uid, FILE.stat().st_gid, FILE.read_text()) == (*owner, "new")


def test_a_file_in_a_read_only_folder_can_be_changed(tmp_path):
    FILE.write_text("old")
    tmp_path.chmod(0o555)
    use("write", content="new")
    assert FILE.read_text() == "new"


@pytest.mark.parametrize("has_twin", [False, True])
@pytest.mark.parametrize("operation", ["write", "append"])
def test_a_write_that_fails_halfway_leaves_the_old_file(operation, has_twin):
    FILE.write_text("old")
    if has_twin:
        os.link("a", "twin")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        said = refusal(operation, content="new" * 99)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert said == "a cannot be written: File too large."
    assert [each.read_text() for each in Path().iterdir()] == ["old"] * (1 + has_twin)


def test_what_is_wrong_is_said_in_plain_words_and_nothing_changes():
    Path("src").mkdir()
    for name, data in {"src/report.py": b"", "locked": b"keep", "binary": b"\0\1", "data.csv": b""}.items():
        Path(name).write_bytes(data)
    Path("locked").chmod(0o444)
    os.mkfifo("fifo")
    Path("loop").symlink_to("loop")
    Path("dangling").symlink_to("gone")
    names = "binary, dangling, data.csv, fifo, locked, loop, src/"
    change = {"content": "x", "old": "keep", "new": "x"}

    for operation, path, expected in [
        *(
            (each, "locked", "locked is read-only, so it was not changed.")
            for each in ("write", "append", "edit")
        ),
        ("read", "report.py", "There is no file report.py. Did you mean src/report.py?"),
        ("edit", "src/Reports.py", "There is no file src/Reports.py. Did you mean src/report.py?"),
        ("read", "/home/you/data.txt", "There is no file /home/you/data.txt. Did you mean data.csv?"),
        ("read", "zzz", f"There is no file zzz. The project folder has: {names}"),
        ("read", "src", "src is a folder. The folder src has: report.py"),
        ("write", "new/", "new/ names a folder. Give the path of a file."),
        ("write", "binary/a", "There can be no binary/a, since binary is a file."),
        ("read", "binary", "binary is a binary file of 2 bytes. Use the shell for it."),
        ("append", "binary", "binary is a binary file. Use the shell for it."),
        ("read", "fifo", "fifo is not a regular file. Use the shell for it."),
        ("append", "fifo", "fifo is not a regular file. Use the shell for it."),
        ("read", "/dev/zero", "/dev/zero is not a regular file. Use the shell for it."),
        ("read", "dangling", "dangling is a symlink to gone, which is missing."),
        ("write", "loop", "loop cannot be written: Too many levels of symbolic links."),
    ]:
        assert refusal(operation, path, **change) == expected
    assert Path("locked").read_text() == "keep"


def test_an_ambiguous_edit_shows_each_place_even_where_they_overlap():
    FILE.write_text("top\nrow\r\nrow\nrow\nend\n")
    assert refusal("edit", old="row\nrow\n", new="x").split("\n") == [
        "Nothing was changed: the old text occurs 2 times in a. "
        "Choose one place, and call again with more of the text around it, in both old and new.",
        r'For line 2, use: "old": "top\nrow\nrow\n", "new": "top\nx"',
        r'For line 3, use: "old": "row\nrow\nrow\n", "new": "row\nx"',
    ]


@pytest.mark.parametrize(
    ("text", "old", "results"),
    [
        ("a = 1\r\nb = 1\r\n", "1", ["a = X\r\nb = 1\r\n", "a = 1\r\nb = X\r\n"]),
        ('["é", "é", 2]', '"é"', ['[X, "é", 2]', '["é", X, 2]']),
        ("port\nsupport\n", "port", ["X\nsupport\n"]),
        ("row\nrow\nrow\nend", "row\nrow", ["X\nrow\nend", "row\nX\nend"]),
    ],
)
def test_each_edit_that_an_ambiguous_one_suggests_changes_just_its_place(text, old, results):
    FILE.write_bytes(text.encode())
    suggested = re.findall(r"use: (.*)", refusal("edit", old=old, new="X"))

    edited = []
    for arguments in suggested:
        FILE.write_bytes(text.encode())
        use("edit", **json.loads(f"{{{arguments}}}"))
        edited.append(FILE.read_bytes().decode())
    assert edited == results


def test_an_ambiguous_edit_that_no_near_words_settle_shows_the_lines():
    FILE.write_text("row\n" * 500)
    assert refusal("edit", old="row", new="x").split("\n")[1:7] == [
        *("At line 1:", "row", "row"),
        *("At line 2:", "row", "row"),
    ]


def test_an_edit_with_nothing_near_shows_only_a_short_file():
    FILE.write_text("row\n" * 11)
    assert refusal("edit", old="nothing like it", new="").endswith(
        "Read the file, and copy the text exactly."
    )


@pytest.mark.parametrize(
    ("old", "ending"),
    [
        ("def area(r):\n    return 3.14 * r * r", "line 4:\ndef area(r):\n\treturn 3.14 * r * r"),
        ("return 3.1415 * r * r", "line 5:\n\treturn 3.14 * r * r"),
        ("SIDE", "line 1:\ndef side(r):"),
        ("nothing like it", "holds:\ndef side(r):\n\treturn 2 * r\n\ndef area(r):\n\treturn 3.14 * r * r"),
    ],
)
def test_an_edit_that_finds_nothing_shows_the_nearest_text(old, ending):
    FILE.write_text("def side(r):\n\treturn 2 * r\n\ndef area(r):\n\treturn 3.14 * r * r\n")
    assert refusal("edit", old=old, new="").endswith(ending)


def test_a_page_can_start_anywhere_and_counts_lines_as_grep_does():
    FILE.write_text("1\n2\f2\n3é\n4")
    asked = [
        {"offset": 0},
        {"offset": 2, "limit": 2},
        {"offset": -1},
        {"offset": 3, "column": 2},
        {"offset": 9},
    ]
    pages = [use("read", **each) for each in asked]

    assert [(each.text(), each.page.line, each.page.lines, each.page.is_last) for each in pages] == [
        ("1\n2\f2\n3é\n4", 1, 4, True),
        ("2\f2\n3é\n", 2, 4, False),
        ("4", 4, 4, True),
        ("é\n4", 3, 4, True),
        ("", 9, 4, True),
    ]


def test_the_middle_of_a_long_file_can_be_read_and_edited():
    FILE.write_bytes(b"".join(b"row %d\r\n" % number for number in range(1, 9001)))
    for line in (1, 1749, 1750, 1751, 5000, 9000):
        use("edit", old=f"row {line}\n", new=f"ROW {line}\n")
        assert use("read", offset=line, limit=1).text() == f"ROW {line}\r\n"
    assert FILE.read_bytes().lower() == b"".join(b"row %d\r\n" % number for number in range(1, 9001))


def test_no_page_or_quote_holds_part_of_a_secret():
    value = base64.b32encode(random.Random(1).randbytes(20)).decode()
    masks = Masks([("KEY", value)]).texts
    FILE.write_text(f"{'x ' * 92}{value} end\n" * 2)

    texts = [use("read", masks=masks, page_bytes=size).text() for size in range(180, 220)]
    texts += [use("read", masks=masks, column=column).text() for column in range(180, 220)]
    texts.append(refusal("edit", old="end", new="", masks=masks))
    assert not any(value[:4] in text or value[-4:] in text for text in texts)


def test_no_suggested_edit_holds_a_secret_that_is_being_written():
    value = 'hunter2"pass\\word'
    masks = Masks([("PW", value)]).texts
    FILE.write_text("a = TODO\nb = TODO\n")

    said = [refusal("edit", old="TODO", new=spelling, masks=masks) for spelling in masks.values()]
    assert all("At line 2:" in text and "hunter2" not in text for text in said)
