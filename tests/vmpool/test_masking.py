"""Secrets in a stream of output, wherever reads and cuts fall."""

import base64
import os
import subprocess
import sys

import pytest

from guestyard.types.masks import Masks
from guestyard_vmpool.runner.capture import Capture
from guestyard_vmpool.runner.masking import Masker
from guestyard_vmpool.runner.wire import HEAD_BYTES, TAIL_BYTES

KEY = "first line of it\nsecond line of it\n}\n"
MASKS = Masks(
    {"A": "abcdefgh", "B": "efghijkl", "LONG": "abcdefgh-and-more", "KEY": KEY, "P": 'pä"ss/1'}.items()
)


def text_of(fields):
    return (base64.b64decode(fields["head"]) + base64.b64decode(fields["tail"])).decode()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"x abcdefgh y", b"x [secret:A] y"),
        (b"abcdefghabcdefgh", b"[secret:A][secret:A]"),
        (b"abcabcdefgh-and", b"abc[secret:A]-and"),
        (b"abcdefghijkl", b"[secret:A][secret:B]"),
        (b"abcdefgh-and-more", b"[secret:LONG]"),
        (b"only abcdefg", b"only abcdefg"),
        (KEY.encode(), b"[secret:KEY]\n"),
        (KEY.replace("\n", "\r\n").encode(), b"[secret:KEY with CRLF]\r\n"),
        (b"2: second line of it\n3: }", b"2: [secret:KEY line 2]\n3: }"),
        ('pä"ss/1'.encode(), b"[secret:P]"),
        (rb'{"p": "p\u00e4\"ss/1"}', b'{"p": "[secret:P in JSON]"}'),
        (b"?p=p%C3%A4%22ss%2F1", b"?p=[secret:P in a URL]"),
        ("abcdefgh".encode("utf-16-le"), b"[secret:A]\0"),
        ("abcdefgh".encode("utf-16-be"), b"\0[secret:A]"),
    ],
)
def test_output_is_the_same_wherever_a_read_ends(written, shown):
    in_two = [[written[:at], written[at:]] for at in range(len(written) + 1)]
    for reads in [*in_two, [bytes([each]) for each in written]]:
        masker = Masker(MASKS.texts)
        assert b"".join(map(masker.feed, reads)) + masker.end() == shown


def test_only_what_may_start_a_secret_is_held_back_and_a_cut_never_shows_it():
    capture = Capture(MASKS.texts)
    capture.add(b"Working... abcde")
    assert text_of(capture.live()) == "Working... "

    capture.cut()
    capture.add(b"fgh")
    assert text_of(capture.final()) == "Working... [...]"


def test_no_part_shows_where_the_middle_of_a_long_output_is_left_out():
    capture = Capture(Masks([("X", "0123456789")]).texts)
    capture.add(b"." * (HEAD_BYTES - 5) + b"0123456789" + b"." * 99 + b"0123456789" + b"." * (TAIL_BYTES - 5))

    assert text_of(capture.final()).strip(".") == "[secret:X]"


def test_a_text_comes_back_as_it_was_and_is_masked_only_once():
    masks = Masks([("PASSWORD", "PASSWORD"), ("KEY", KEY), ("KEY", "an earlier job's")])
    given = {"lines": [f"a {KEY} b", "second line of it", "PASSWORD", "an earlier job's"], "count": 1}

    hidden = masks.hide(given)

    marks = ["a [secret:KEY]\n b", "[secret:KEY line 2]", "[secret:PASSWORD]", "[secret:KEY earlier]"]
    assert hidden == masks.hide(hidden) == {"lines": marks, "count": 1}
    assert masks.reveal(hidden) == given


@pytest.mark.parametrize("value", ["Tr0ub$4dor's x", 'Tr0ub"pä\\ss/1 2', "Tr0ub+a/b=="])
def test_it_is_masked_as_shells_and_python_quote_it(value):
    python = "print([p := os.environ['P']], json.dumps(p, ensure_ascii=False), quote(p), urlencode({1: p}))"
    script = (
        'set -x; : "$P"; set +x; export -p; set; "$0" -Sc "import json, os; from urllib.parse import *; $1"'
    )
    environment = {"P": value, "LANG": "C.UTF-8", "PATH": os.defpath}
    ran = subprocess.run(["bash", "-c", script, sys.executable, python], env=environment, capture_output=True)
    written, masks = (ran.stderr + ran.stdout).decode(), Masks([("P", value)])

    shown = Masker(masks.texts).feed(written.encode()).decode()

    assert written.count("Tr0ub") >= 7
    assert "Tr0ub" not in shown
    assert masks.reveal(shown) == written
