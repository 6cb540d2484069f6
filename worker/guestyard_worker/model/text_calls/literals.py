"""Reads arguments written as one literal: JSON, Gemma's variant of it, or Python's dict or keywords."""

import ast
import json
import re
from itertools import islice, pairwise
from typing import Any

# No real call has more strings and brackets, and each of them costs a step in Python.
MAX_PIECES = 10_000

# Not strict: small models put real newlines inside strings.
_JSON = json.JSONDecoder(strict=False)
_GEMMA_PIECE = re.compile(
    r'(?P<quote><\|"\|>|<escape>)(?P<text>.*?)(?P=quote)'
    r'|(?P<key>[\w-]++)(?=\s*+:)|"(?:[^"\\]++|\\.)*+"|[\w.+-]++|\s++|.',
    re.DOTALL,
)
_PYTHON_PIECE = re.compile(
    r"""(?P<quote>'''|\"\"\"|'|")(?:\\.|(?!(?P=quote))[^\\])*+(?P=quote)|\w++|\s++|.""", re.DOTALL
)
_DICT_START = re.compile(r"\{\s{0,99}'")
_PLAIN_ESCAPES = re.compile(r"""(?:[^\\]++|\\[\\'"nrtu])*+""")

# A value, and the position after it.
Read = tuple[Any, int]


def read_json(text: str, position: int) -> Read | None:
    try:
        return _JSON.raw_decode(text, position)
    except (ValueError, RecursionError):
        return None


def read_object(text: str, position: int) -> Read | None:
    return read_json(text, position) or _read_gemma(text, position) or _read_dict(text, position)


def _read_dict(text: str, position: int) -> Read | None:
    """Some templates list the tools as Python's dicts, and a small model then writes its calls so too."""
    pieces = _bracketed(_PYTHON_PIECE, text, position, "{}") if _DICT_START.match(text, position) else []
    if not pieces or _is_unclear(pieces):
        return None
    end = pieces[-1].end()
    try:
        value = ast.literal_eval(text[position:end])
        return (json.loads(json.dumps(value)), end) if isinstance(value, dict) else None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _is_unclear(pieces: list[re.Match[str]]) -> bool:
    """Python joins strings that meet, as after an unescaped quote, and reads sed's \\1 as a byte."""
    solid = [piece for piece in pieces if not piece[0].isspace()]
    strings_meet = any(one["quote"] and other["quote"] for one, other in pairwise(solid))
    return strings_meet or not all(_PLAIN_ESCAPES.fullmatch(piece[0]) for piece in solid)


def _read_gemma(text: str, position: int) -> Read | None:
    """Its keys are bare, and its strings stand between two special tokens with nothing escaped."""
    if not (pieces := _bracketed(_GEMMA_PIECE, text, position, "{}")):
        return None
    as_json = (
        json.dumps(piece["text"]) if piece["quote"] else json.dumps(piece[0]) if piece["key"] else piece[0]
        for piece in pieces
    )
    read = read_json("".join(as_json), 0)
    return read and (read[0], pieces[-1].end())


def read_keywords(text: str, position: int) -> Read | None:
    """As in `(path="a", count=2)`. Nothing is evaluated but literals."""
    if not (pieces := _bracketed(_PYTHON_PIECE, text, position, "()")):
        return None
    end = pieces[-1].end()
    try:
        call = ast.parse(f"tool{text[position:end]}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(each.arg for each in call.keywords):
            return None
        arguments = {each.arg: _literal(each.value) for each in call.keywords}
        # Refuses what JSON cannot hold, such as bytes.
        return json.loads(json.dumps(arguments)), end
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr) -> Any:
    """Models mix in JSON's `true`, `false` and `null`."""
    return json.loads(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def _bracketed(piece: re.Pattern[str], text: str, position: int, brackets: str) -> list[re.Match[str]]:
    """The pieces from an opening bracket to its partner. None at all if it is never closed."""
    pieces, depth = [], 0
    for found in islice(piece.finditer(text, position), MAX_PIECES):
        pieces.append(found)
        depth += (found[0] == brackets[0]) - (found[0] == brackets[1])
        if depth == 0:
            return pieces
        # A string that is never closed.
        if found[0] in ("<", '"', "'"):
            break
    return []
