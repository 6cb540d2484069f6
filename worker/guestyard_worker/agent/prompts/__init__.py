"""The prompts, one a file."""

from functools import cache
from importlib.resources import files


@cache
def prompt_text(name: str) -> str:
    return (files(__name__) / f"{name}.txt").read_text("utf-8").strip()
