"""Turns a stream of output into the text that a terminal would be left showing: no colours, no old frames."""

from __future__ import annotations

import codecs
import re

# The cursor can go back up this many lines. Earlier ones are final, and so is a line that grows too long.
ROWS = 100
MAX_LINE = 2**16
# A cursor that is sent further right stops here, as at the edge of a window.
COLUMNS = 200

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROL = re.compile(
    r"([\r\x07\x08]"
    r"|\x1b\[[0-?]{0,64}[ -/]{0,4}[@-~]"  # Moves the cursor, erases, or sets a mode.
    r"|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"  # A title or a link's address.
    r"|\x1b[ -/]{0,4}[0-~]?)"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/]{0,4})\Z")
_MOVE = re.compile(r"\x1b\[([0-9]*)([A-GJK])")


class Terminal:
    """It has no width and scrolls without end. Clearing the whole screen erases nothing."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._lines = [""]
        self._row = self._column = 0
        self._final: list[str] = []

    def feed(self, data: bytes) -> bytes:
        """The text that can no longer change, in UTF-8."""
        text = self._held + self._decoder.decode(data)
        unfinished = _UNFINISHED.search(text) if "\x1b" in text else None
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        self._draw(text[:end])
        return self._release()

    def end(self) -> bytes:
        self._draw(self._held + self._decoder.decode(b"", final=True))
        # Less the empty lines that a progress display has left below the cursor.
        while len(self._lines) > self._row + 1 and not self._lines[-1]:
            self._lines.pop()
        self._final.append("\n".join(self._lines))
        self._held, self._lines, self._row, self._column = "", [""], 0, 0
        return self._release()

    def _release(self) -> bytes:
        text, self._final = "".join(self._final), []
        return text.replace("\0", "\ufffd").encode()

    def _draw(self, text: str) -> None:
        # Most output has nothing else to act on, and these steps are far quicker than the search for it.
        text = _COLOUR.sub("", text).replace("\r\n", "\n")
        parts = _CONTROL.split(text) if any(each in text for each in "\r\x07\x08\x1b") else [text]
        self._print(parts[0])
        for control, plain in zip(parts[1::2], parts[2::2]):
            self._obey(control)
            self._print(plain)

    def _print(self, text: str) -> None:
        first, *others = text.split("\n")
        self._write(first)
        for number, line in enumerate(others):
            self._row, self._column = self._row + 1, 0
            if self._row == len(self._lines):
                self._lines += others[number:]
                self._row, self._column = len(self._lines) - 1, len(others[-1])
                break
            self._write(line)
        if len(self._lines) > ROWS:
            self._final.append("\n".join(self._lines[:-ROWS]) + "\n")
            self._lines, self._row = self._lines[-ROWS:], ROWS - 1
        if self._column > MAX_LINE:
            self._final.append("\n".join(self._lines[: self._row + 1]))
            self._lines, self._row, self._column = ["", *self._lines[self._row + 1 :]], 0, 0

    def _write(self, text: str) -> None:
        if text:
            line, start = self._lines[self._row], self._column
            self._column += len(text)
            self._lines[self._row] = line[:start].ljust(start) + text + line[self._column :]

    def _obey(self, control: str) -> None:
        if control == "\r":
            self._column = 0
        elif control == "\b":
            self._column = max(self._column - 1, 0)
        elif move := _MOVE.fullmatch(control):
            (self._erase if move[2] in "JK" else self._move)(move[2], int(move[1] or 0))

    def _move(self, letter: str, count: int) -> None:
        count = count or 1
        if letter in "EFG":
            self._column = 0
        if letter in "AF":
            self._row = max(self._row - count, 0)
        elif letter in "BE":
            self._row = min(self._row + count, len(self._lines) - 1)
        elif letter == "D":
            self._column = max(self._column - count, 0)
        else:
            edge = max(len(self._lines[self._row]), COLUMNS)
            self._column = min(self._column + count - (letter == "G"), edge)

    def _erase(self, letter: str, part: int) -> None:
        line, column = self._lines[self._row], self._column
        if part == 0:
            self._lines[self._row] = line[:column]
            if letter == "J":
                del self._lines[self._row + 1 :]
        elif letter == "K":
            rest = line[column + 1 :] if part == 1 else ""
            self._lines[self._row] = rest and rest.rjust(len(line))
