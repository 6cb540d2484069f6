"""Separates the reasoning that a server left in a reply's text from the answer."""

import re

from guestyard_worker.model.text_calls.finding import Tools, find_calls

_TAG = r"(?:\w{1,20}[:|])?think(?:_\w{1,20})?"
_OPENING = re.compile(rf"\s*+(?:<{_TAG}>|\[THINK\])")
_CLOSING = re.compile(rf"</{_TAG}>|\[/THINK\]")
_MARKS = re.compile(
    rf"""```.*?```|`[^`\n]++`|["'](?:{_CLOSING.pattern})["']"""
    rf"|(?P<opening><{_TAG}>|\[THINK\])|(?P<closing>{_CLOSING.pattern})",
    re.DOTALL,
)


def split_reasoning(content: str, tools: Tools, *, came_apart: bool) -> tuple[str, str]:
    """The reasoning and the answer. With `came_apart`, the server sent reasoning in a field of its own."""
    if opening := _OPENING.match(content):
        closing = _first_unquoted(content, opening.end()) or _CLOSING.search(content)
        if closing is None:
            return content[opening.end() :].strip(), ""
        return content[opening.end() : closing.start()].strip(), content[closing.end() :].strip()
    # The opening tag is missing where the server's template wrote it.
    closing = _first_unquoted(content, 0)
    if closing and _ends_reasoning(content, closing, tools, came_apart):
        return content[: closing.start()].strip(), content[closing.end() :].strip()
    return "", content.strip()


def _first_unquoted(content: str, position: int) -> re.Match[str] | None:
    """The first closing tag that is neither in code or quotes, nor the partner of an opening tag."""
    is_paired = False
    for mark in _MARKS.finditer(content, position):
        if mark["closing"] and not is_paired:
            return mark
        if mark["opening"] or mark["closing"]:
            is_paired = bool(mark["opening"])
    return None


def _ends_reasoning(content: str, closing: re.Match[str], tools: Tools, came_apart: bool) -> bool:
    before, after = content[: closing.start()], content[closing.end() :]
    if not before.strip():
        return True
    is_in_sentence = before.endswith((" ", "(")) and not (before.endswith(". ") and after.startswith("\n"))
    if came_apart or is_in_sentence:
        return False
    call = find_calls(content, tools)
    return not (call and call.start < closing.start() < call.end)
