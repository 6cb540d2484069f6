"""The marks that stand for secrets. A guest gets the values, and everything else gets the marks."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

from guestyard.types.errors import GuestyardError

# A shorter line of a secret, such as a closing brace, would be masked all over the output.
MIN_LINE_CHARACTERS = 8
MAX_LINES = 100
# A mark is short and its value may be long, so a request full of marks could fill a worker's memory.
MAX_REVEALED_CHARACTERS = 2**24

T = TypeVar("T")


def spellings(value: str) -> dict[str, str]:
    """The usual ways in which a program writes a whole value, by the words that its mark ends with."""
    value = value.strip()
    with_lf = value.replace("\r\n", "\n")
    return {
        "": value,
        " with LF": with_lf,
        " with CRLF": with_lf.replace("\n", "\r\n"),
        " in JSON": json.dumps(value)[1:-1],
        " in UTF-8 JSON": json.dumps(value, ensure_ascii=False)[1:-1],
        " in a URL": quote(value, safe=""),
        " in a URL path": quote(value),
        " in a form": quote_plus(value),
        " in Python": repr(value)[1:-1],
        # As a shell shows it after `set -x`, and in the list that `export` prints.
        " in single quotes": value.replace("'", r"'\''"),
        " in double quotes": re.sub(r'["$`\\]', r"\\\g<0>", value),
    }


def long_lines(value: str) -> dict[str, str]:
    """Tools such as grep show one line of a key at a time. The longest comes first."""
    lines = {f" line {number}": line.strip() for number, line in enumerate(value.strip().split("\n"), 1)}
    longest = sorted(lines.items(), key=lambda each: -len(each[1]))[:MAX_LINES]
    return {words: line for words, line in longest if len(line) >= MIN_LINE_CHARACTERS}


class Masks:
    """Turns the values of secrets into marks such as `[secret:TOKEN]`, and back again."""

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """Each secret is a name and a value. Two may have one name, if they come from different jobs."""
        self.secrets = list(dict.fromkeys(secrets))
        # The text that each mark stands for.
        self.texts: dict[str, str] = {}
        self._marks: dict[str, str] = {}
        for name, words, text in ((name, *each) for name, value in self.secrets for each in _forms(value)):
            if text not in self._marks:
                while (mark := f"[secret:{name}{words}]") in self.texts:
                    words += " earlier"
                self.texts[mark], self._marks[text] = text, mark

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def and_also(self, secrets: Iterable[tuple[str, str]]) -> "Masks":
        """With those of these that it does not mask yet. Its own marks stay as they are."""
        masks = self
        for name, value in sorted(secrets, key=lambda each: (-len(each[1]), each)):
            if value not in masks._marks:
                masks = Masks([*masks.secrets, (name, value)])
        return masks

    def hide(self, value: T) -> T:
        """A text, or JSON values with every text in them, with marks in place of the secrets."""
        return _replaced(value, self._to_hide, lambda text: self._marks.get(text, text)) if self else value

    def reveal(self, value: T) -> T:
        """The reverse of `hide`, for what goes to a guest."""
        room = MAX_REVEALED_CHARACTERS

        def text_of(mark: str) -> str:
            nonlocal room
            if (room := room - len(self.texts[mark])) < 0:
                most = MAX_REVEALED_CHARACTERS
                raise GuestyardError(f"The marks of secrets in one call stand for over {most} characters.")
            return self.texts[mark]

        return _replaced(value, self._to_reveal, text_of) if self else value

    @cached_property
    def _to_hide(self) -> re.Pattern[str]:
        # A mark is passed over, because its own letters may spell a secret.
        return _any_of([*self._marks, *self.texts])

    @cached_property
    def _to_reveal(self) -> re.Pattern[str]:
        return _any_of(self.texts)


def _forms(value: str) -> Iterator[tuple[str, str]]:
    yield from spellings(value).items()
    yield from long_lines(value).items()


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))


def _replaced(value: T, pattern: re.Pattern[str], replacement: Callable[[str], str]) -> T:
    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return pattern.sub(lambda found: replacement(found[0]), part)
        if isinstance(part, dict):
            return {name: walk(each) for name, each in part.items()}
        return [walk(each) for each in part] if isinstance(part, list | tuple) else part

    return cast(T, walk(value))
