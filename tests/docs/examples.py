"""Finds the Python examples in the Markdown files."""

import re
import tomllib
from dataclasses import dataclass, field
from itertools import pairwise

from tests.docs.pages import tokens

_COMMENT = re.compile(r"\s*<!-- example\b(.*)-->\s*", re.DOTALL)
_FOR_FRAGMENTS = """
import os, sys
from pathlib import Path
import httpx
from guestyard import Client
client = Client()
"""


@dataclass
class Example:
    """The fields after `code` come from the TOML in a comment, `<!-- example ... -->`, above the block."""

    code: str
    # Text that the output must hold.
    prints: str = ""
    # Python that runs before and after the block.
    before: str = ""
    after: str = ""
    # Text to swap in the block, for what would need the internet.
    replace: dict = field(default_factory=dict)
    # The stand-in model's last answer.
    report: str = "42"
    # The reasons with which its jobs are meant to fail.
    fails: list = field(default_factory=list)
    # Why the block cannot run. It is then only compiled.
    not_run: str = ""

    def program(self):
        """A block with no import is a fragment, and gets a client."""
        code = self.code
        for old, new in self.replace.items():
            assert old in code, f"The example has no {old!r} to replace"
            code = code.replace(old, new)
        is_whole = re.search(r"^(import|from) ", code, re.MULTILINE)
        return "\n".join(["" if is_whole else _FOR_FRAGMENTS, self.before, code, self.after])


def examples_in(page):
    found = []
    for above, block in pairwise([None, *tokens(page)]):
        comment = above and above.type == "html_block" and _COMMENT.fullmatch(above.content)
        if block.type == "fence" and block.info.lower().split()[:1] in (["python"], ["python3"], ["py"]):
            found.append(Example(block.content, **tomllib.loads(comment[1] if comment else "")))
        else:
            assert not comment, f"{page}, line {above.map[0] + 1}: no Python block follows the comment"
    return found
