"""Text and key names as X keysyms, for a guest with a US keyboard.

QEMU turns a keysym into a physical key and adds no Shift. It also toggles Caps Lock when a letter's case
disagrees with the state of Shift.
"""

import re
import string

SHIFT = 0xFFE1

# Keys that go down in this order and come up in the reverse.
Chord = tuple[int, ...]

_SHIFTED = frozenset(string.ascii_uppercase + '~!@#$%^&*()_+{}|:"<>?')
_KEYSYMS = {
    "shift": SHIFT,
    "ctrl control": 0xFFE3,
    "alt option": 0xFFE9,
    "super win windows meta cmd command": 0xFFEB,
    "enter return": 0xFF0D,
    "tab": 0xFF09,
    "escape esc": 0xFF1B,
    "backspace": 0xFF08,
    "delete del": 0xFFFF,
    "insert ins": 0xFF63,
    "home": 0xFF50,
    "end": 0xFF57,
    "pageup pgup prior": 0xFF55,
    "pagedown pgdn next": 0xFF56,
    "left arrowleft": 0xFF51,
    "up arrowup": 0xFF52,
    "right arrowright": 0xFF53,
    "down arrowdown": 0xFF54,
    "menu": 0xFF67,
    "printscreen print": 0xFF61,
    "space": ord(" "),
    "plus": ord("+"),
    "minus": ord("-"),
}
_NAMED = {name: keysym for names, keysym in _KEYSYMS.items() for name in names.split()}
_NAMED |= {f"f{number}": 0xFFBD + number for number in range(1, 13)}


def has_keys(text: str) -> bool:
    return text.isascii() and text.isprintable()


def chords_for(text: str) -> list[Chord]:
    """For text that `has_keys`, and line breaks."""
    return [_shifted([_NAMED["enter"] if character == "\n" else ord(character)]) for character in text]


def parse_chords(keys: str) -> list[Chord]:
    """Reads "ctrl+a Delete". Raises ValueError, which lists the names."""
    return [_parse(chord) for chord in re.sub(r"(?<=\w) \+ (?=\S)", "+", keys).split()]


def _parse(chord: str) -> Chord:
    # A plus sign that follows no name is the key itself.
    names = re.split(r"(?<=[^+])\+", chord)
    keysyms = [_keysym(name) for name in names]
    if len(keysyms) == 1:
        return _shifted(keysyms)
    # Ctrl+A means the A key, with no Shift.
    case = str.upper if SHIFT in keysyms else str.lower
    return _shifted([ord(case(chr(keysym))) if keysym < 128 else keysym for keysym in keysyms])


def _keysym(name: str) -> int:
    if len(name) == 1 and has_keys(name):
        return ord(name)
    if keysym := _NAMED.get(re.sub(r"_[lr]$|[_-]", "", name.lower())):
        return keysym
    known = ", ".join(names.split()[0] for names in _KEYSYMS)
    raise ValueError(f"there is no key {name[:40]!r}; use one ASCII character, f1 to f12, or one of: {known}")


def _shifted(keysyms: list[int]) -> Chord:
    if SHIFT not in keysyms and chr(keysyms[-1]) in _SHIFTED:
        return (*keysyms[:-1], SHIFT, keysyms[-1])
    return tuple(keysyms)
