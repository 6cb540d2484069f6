"""What the wording of a task shows. Only English is recognised, and in doubt each answer is no."""

import re

_FILE = r"(?<![\w./\\:@~-])\w[\w/-]*\.[a-z]\w{0,4}\b"
_PLACE = re.compile(rf"{_FILE}|\b(?:this|the) (?:folder|project|repository)\b")
# As in "Write a poem about notes.txt", which asks only for a report.
_SUBJECT = re.compile(rf"\b(?:about|for|from|of|on) (?:{_PLACE.pattern})")
_ORDER = re.compile(
    r"(?:^|[,:] |\band )(?:then |please )?"
    r"(add|append|change|convert|copy|correct|create|delete|edit|fix|make|mark|move|put|remove|rename"
    r"|replace|save|set|sort|turn|update|write) (?!(?:me|no|nothing|sure|up|a list|a summary)\b)",
    re.IGNORECASE,
)
_NO_ORDER = re.compile(
    r"n['\u2019]t\b|\b(?:not|never|if|how|explain|tell|show|print|report|reply)\b", re.IGNORECASE
)
# A question, a path that may lie outside the project, or a ban on all changes.
_NO_CHANGE = re.compile(
    r"\?|(?<!\S)(?:~?/\w|\w:\\)|\b(?:change nothing|anything|read.only)\b(?! else)", re.IGNORECASE
)
_FAULT = re.compile(r"\b(?:bugs?|broken|crash(?:es)?|errors?|fail(?:s|ing)?|fix|wrong)\b", re.IGNORECASE)
_BAN = re.compile(
    r"(?:n['\u2019]t|\b(?:not|never|without|avoid))\b[^.]{0,60}\b(?:read|open|look|run|execut)", re.IGNORECASE
)


def names(task: str, path: str) -> bool:
    """Whether the task has this path as a word of its own, and not as a part of another path."""
    word = rf"(?<![\w./-])(?:\./)?{re.escape(path)}/?(?![\w/-]|\.\w)"
    return bool(re.search(word, task.replace("\\", "/")))


def names_a_file(task: str) -> bool:
    return bool(re.search(r"\w\.[a-z]|\w/\w", task))


def asks_to_change_files(task: str) -> bool:
    if _NO_CHANGE.search(task) or not _PLACE.search(task):
        return False
    return any(map(_is_order, re.split(r"(?<=[.!;])\s+|\n", task)))


def _is_order(sentence: str) -> bool:
    if _NO_ORDER.search(sentence) or not (order := _ORDER.search(sentence)):
        return False
    may_mean_a_report = order[1].lower() in ("convert", "create", "make", "put", "sort", "write")
    return not may_mean_a_report or bool(_PLACE.search(_SUBJECT.sub("", sentence[order.end() :])))


def is_about_a_fault(task: str) -> bool:
    return bool(_FAULT.search(task))


def forbids_a_look(task: str) -> bool:
    return bool(_BAN.search(task))
