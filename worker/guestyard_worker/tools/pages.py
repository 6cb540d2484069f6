"""A page of a file, with a last line that says where it is and how to get the rest."""

from guestyard.types.transcript import Page


def with_note(text: str, page: Page) -> str:
    """A whole file has no note."""
    if page.is_whole:
        return text
    return f"{text}{_note(text, page)}" if text[-1:] in ("", "\n") else f"{text}\n{_note(text, page)}"


def shortened(output: str, page: Page, characters: int) -> str:
    """What `with_note` made, as a page of fewer characters. Whole lines, unless the first is too long."""
    text = output if page.is_whole else output.rpartition("\n")[0]
    text = text[: max(min(characters, len(text) - 1), 1)]
    return with_note(text[: text.rfind("\n") + 1] or text, page.model_copy(update={"is_last": False}))


def _note(text: str, page: Page) -> str:
    if page.line > page.lines:
        return f"[The file has only {page.lines} line{'s' * (page.lines != 1)}.]"
    if page.is_last:
        return f"[Lines {page.line}-{page.lines} of {page.lines}. That is the end.]"
    after, more = page.line + text.count("\n"), "For more, call read_file with offset"
    if after > page.line:
        return f"[Lines {page.line}-{after - 1} of {page.lines}. {more} {after}.]"
    return f"[Line {after} of {page.lines} goes on. {more} {after} and column {page.column + len(text)}.]"
