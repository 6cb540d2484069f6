"""Lets a guest draw on the user's terminal, and do nothing else to it.

Only whole sequences of known kinds pass. So a guest cannot reach the clipboard, the window, its title, a
printer or the user's files, as some terminals would let it.
"""

import codecs
import re

_TOKENS = re.compile(
    r"""\x1b(?:
        \[ (?P<parameters>[0-?]{0,200}) [ -/]{0,2} (?P<final>[@-~])
        | (?P<simple> [()*+][0-~] | [78=>DEHMc] )
        | (?P<unfinished> (?: \[ [0-?]{0,200} [ -/]{0,2} | [()*+] | [PX\]^_] [^\a\x1b\n]{0,8192} \x1b? )? \Z )
        | [PX\]^_] [^\a\x1b\n]{0,8192} (?: \a | \x1b\\ )?
    )? | [\x05\x80-\x9f]""",
    re.VERBOSE,
)
# Line wrapping and the cursor. Every other mode that a program sets is usually off.
_USUALLY_ON = (7, 25)
_MOST_MODES = 100
# Plain text in the usual character set, replacing, with the usual keypad and cursor, on the whole screen.
_USUAL = "\x1b[0m\x0f\x1b(B\x1b[4l\x1b>\x1b[0 q\x1b7\x1b[r\x1b8"


class EscapeFilter:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._modes: dict[int, bool] = {}

    def feed(self, data: bytes) -> bytes:
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        return _TOKENS.sub(self._kept, text).encode()

    def undo(self) -> bytes:
        """Takes back what a program may have left on, such as its own screen or mouse reports."""
        changed = (mode for mode, is_on in self._modes.items() if is_on != (mode in _USUALLY_ON))
        return ("".join(f"\x1b[?{mode}{'lh'[mode in _USUALLY_ON]}" for mode in changed) + _USUAL).encode()

    def _kept(self, token: re.Match[str]) -> str:
        if token["unfinished"] is not None:
            self._unfinished = token[0]
        if not token["final"]:
            return token[0] if token["simple"] else ""
        parameters, final = token["parameters"], token["final"]
        # The window, the printer, and other ways to encode keys, which would outlast the guest's program.
        if final in "ti" or (final in "mu" and parameters.startswith(("<", "=", ">", "?"))):
            return ""
        if final in "hl" and parameters.startswith("?"):
            modes = dict.fromkeys(map(int, re.findall(r"\d+", parameters)), final == "h")
            # Mode 2 turns the terminal into one that reads other sequences, and 38 into a plotter.
            if modes.keys() & {2, 38} or len(self._modes | modes) > _MOST_MODES:
                return ""
            self._modes |= modes
        return token[0]
