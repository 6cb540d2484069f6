"""Applies a caller's JSON Schema in a process of its own, with limited time and memory.

A few lines of schema can cost hours, in code that no thread could interrupt.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import anyio
from pydantic import BaseModel, JsonValue

CPU_SECONDS = 2
# For a machine that is too busy to give it those.
_WAIT_SECONDS = 60
_COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("schema_process.py")), str(CPU_SECONDS)]
_TOO_COSTLY = f"applying the schema takes more than {CPU_SECONDS} seconds of CPU, or too much memory"


class Fit(BaseModel):
    """A value, or why there is none."""

    value: JsonValue = None
    problem: str = ""


async def schema_problem(schema: Mapping[str, JsonValue]) -> str:
    """Why the schema cannot be used. Empty if it can."""
    return (await _ask(schema, None)).problem


async def value_in(text: str, schema: Mapping[str, JsonValue]) -> Fit:
    """The one JSON value in a text, which may have prose or a code fence around it, if it fits."""
    return await _ask(schema, text)


async def _ask(schema: Mapping[str, JsonValue], text: str | None) -> Fit:
    question = json.dumps({"schema": schema, "text": text}).encode()
    with anyio.move_on_after(_WAIT_SECONDS):
        # In its own session, Ctrl-C at the terminal does not pass for a limit that it has reached.
        ran = await anyio.run_process(_COMMAND, input=question, check=False, start_new_session=True)
        if ran.returncode >= 0:
            ran.check_returncode()
            return Fit.model_validate_json(ran.stdout)
    return Fit(problem=_TOO_COSTLY)
