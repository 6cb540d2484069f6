"""Where a command's standard streams go."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence


class Pipes(NamedTuple):
    # One that takes both the output and the errors, or one for each.
    outputs: Sequence[Callable[[bytes], None]]
    # A descriptor to read, in place of nothing.
    input: int | None = None
