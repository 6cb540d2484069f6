import json
import subprocess

import pytest

from guestyard_vmpool.screen.clipboard import CLIPBOARDS
from guestyard_vmpool.screen.controls import goes_by_keys
from guestyard_vmpool.screen.keys import SHIFT, chords_for, parse_chords
from tests.rig.basics import need
from tests.vmpool.windows.rig import run_pwsh

CTRL, ALT, ENTER = 0xFFE3, 0xFFE9, 0xFF0D


def test_capitals_and_upper_symbols_are_typed_with_shift_held():
    assert chords_for("aA-_\n") == [(97,), (SHIFT, 65), (45,), (SHIFT, 95), (ENTER,)]


@pytest.mark.parametrize(
    ("keys", "chords"),
    [
        ("Return", [(ENTER,)]),
        ("Ctrl+A", [(CTRL, ord("a"))]),
        ("ctrl + a", [(CTRL, ord("a"))]),
        ("ctrl+shift+t", [(CTRL, SHIFT, ord("T"))]),
        ("A", [(SHIFT, ord("A"))]),
        ("ctrl++", [(CTRL, SHIFT, ord("+"))]),
        ("+", [(SHIFT, ord("+"))]),
        ("Alt_L+F4 Page_Down -", [(ALT, 0xFFC1), (0xFF56,), (ord("-"),)]),
    ],
)
def test_key_names_are_read_as_models_write_them(keys, chords):
    assert parse_chords(keys) == chords


@pytest.mark.parametrize("keys", ["hello", "ctrl+", "é", "f13"])
def test_an_unknown_key_is_refused_with_the_known_ones(keys):
    with pytest.raises(ValueError, match=r"there is no key .* enter, tab"):
        parse_chords(keys)


def test_only_one_short_ascii_line_goes_by_keys():
    assert all(map(goes_by_keys, ["ls -l", "ls\n", "ls\r\n", "\n", "x" * 100]))
    assert not any(map(goes_by_keys, ["a\nb", "é", "a\tb", "\x1b", "x" * 101]))


def test_a_linux_guest_without_xclip_is_told_so():
    command = [need("bash"), "-c", CLIPBOARDS["linux"].command("é")]
    ran = subprocess.run(command, env={"PATH": "/nowhere"}, capture_output=True, text=True)

    assert (ran.returncode, ran.stdout) == (1, "xclip is missing. Install it in the image.\n")


@pytest.mark.slow
def test_powershell_hands_set_clipboard_the_text_unchanged():
    text = '\'); exit 9 # $env:PATH `n \u2019 "é" 🌍\nBASE64'
    spy = "function Set-Clipboard($Value) { ConvertTo-Json -EscapeHandling EscapeNonAscii $Value }\n"
    ran = run_pwsh("-NoProfile", "-Command", spy + CLIPBOARDS["windows"].command(text))

    assert json.loads(ran.stdout) == text.replace("\n", "\r\n")
