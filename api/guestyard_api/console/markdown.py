"""Turns a model's Markdown into a tree of harmless elements, which the console builds without any HTML.

The text is hostile. One that would cost much to parse, to send or to draw gets no tree, and is shown as is.
"""

import re
from functools import lru_cache
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from pydantic import BaseModel

# A report has at most 20,000 characters of the agent's, and then the service's notes.
MAX_CHARACTERS = 30_000
MAX_BLOCK_TOKENS = 20_000
MAX_DEPTH = 18
# One long address can be referred to thousands of times.
MAX_ADDRESS_CHARACTERS = 100_000

_SAFE_ADDRESS = re.compile(r"(https?://[^/]|mailto:)", re.IGNORECASE)

Tag = Literal[
    "p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "hr",
    "table", "thead", "tbody", "tr", "th", "td", "a", "em", "strong", "s", "code", "br",
]  # fmt: skip


class Element(BaseModel):
    tag: Tag
    children: list["Element | str"] = []
    # Of a link: an absolute http, https or mailto address.
    href: str | None = None
    # Of a numbered list.
    start: int | None = None
    # Of a table's cell.
    align: str | None = None


Nodes = list[Element | str]


class _TooCostlyError(Exception):
    pass


def _check_cost(state: StateBlock, _start: int, _end: int, _silent: bool) -> bool:
    """A rule that matches nothing. The parser tries it before each block and each row of a table."""
    if len(state.tokens) > MAX_BLOCK_TOKENS or state.level > MAX_DEPTH:
        raise _TooCostlyError
    return False


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        # Past `maxNesting` the parser drops text silently, so MAX_DEPTH must be reached first.
        super().__init__("commonmark", {"html": False, "maxNesting": MAX_DEPTH + 4})
        self.enable(["table", "strikethrough"])
        self.block.ruler.before("table", "cost", _check_cost, {"alt": ["blockquote"]})

    def validateLink(self, url: str) -> bool:
        """Every link is parsed, so that one that is not safe can be shown as its words and its address."""
        return True


_PARSER = _Parser()


class _Builder:
    def __init__(self) -> None:
        self.root = Element(tag="p")
        self._open = [self.root]
        self._address_characters = 0

    def add(self, tokens: list[Token]) -> None:
        for token in tokens:
            # The paragraphs of a tight list are hidden.
            if not token.hidden:
                self._add(token)

    def _add(self, token: Token) -> None:
        siblings = self._open[-1].children
        if token.type == "image":
            # Never loaded, because the request alone would tell its host who reads the report, and when.
            self._enter(Element(tag="a", href=str(token.attrs["src"]), children=["Image: "]))
            self.add(token.children or [])
            self._leave()
        elif token.nesting > 0:
            align = str(token.attrs.get("style", "")).removeprefix("text-align:") or None
            self._enter(Element.model_validate({**token.attrs, "tag": token.tag, "align": align}))
        elif token.nesting < 0:
            self._leave()
        elif token.type == "inline":
            self.add(token.children or [])
        elif token.type in ("fence", "code_block", "code_inline"):
            siblings.append(Element(tag="pre" if token.block else "code", children=[token.content]))
        elif token.type in ("softbreak", "hardbreak", "hr"):
            siblings.append(Element(tag="hr" if token.block else "br"))
        elif token.content:
            siblings.append(token.content)

    def _enter(self, element: Element) -> None:
        self._open.append(element)
        self._address_characters += len(element.href or "")
        if len(self._open) > 2 * MAX_DEPTH or self._address_characters > MAX_ADDRESS_CHARACTERS:
            raise _TooCostlyError

    def _leave(self) -> None:
        element = self._open.pop()
        siblings, address = self._open[-1].children, element.href or ""
        if element.tag != "a":
            siblings.append(element)
        elif _SAFE_ADDRESS.match(address) and not any(each.tag == "a" for each in self._open):
            element.children = element.children or [address]
            siblings.append(element)
        else:
            siblings.extend(element.children)
            address = _PARSER.normalizeLinkText(address)
            if address and element.children != [address]:
                siblings.append(f" ({address})")


@lru_cache(maxsize=16)
def tree_of(text: str) -> Nodes | None:
    if len(text) > MAX_CHARACTERS:
        return None
    builder = _Builder()
    try:
        builder.add(_PARSER.parse(text))
    except _TooCostlyError:
        return None
    return builder.root.children
