"""What a tool is: a model of its arguments that can perform itself."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from guestyard.jobs import Question
from guestyard.text import one_line
from guestyard.transcript import Call, Entry
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_worker.agent.desktop import Desktop
from guestyard_worker.agent.journal import Journal

Filled = Annotated[str, Field(min_length=1)]
# A call's result with whatever is recorded beside it, or a question that the job must wait on.
Ending = list[Entry] | Question


@dataclass(frozen=True)
class Bench:
    """What the tools of one attempt work with."""

    journal: Journal
    runner: RunnerClient
    desktop: Desktop
    command_seconds: float


class Tool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    name: ClassVar[str]
    # Every word costs a slow model time.
    description: ClassVar[str]

    @abstractmethod
    async def perform(self, bench: Bench, call: Call) -> Ending: ...

    async def resume(self, bench: Bench, call: Call) -> Ending:
        """Go on with a call that an earlier attempt started. The runner, for one, runs each id only once."""
        return await self.perform(bench, call)

    @classmethod
    def definition(cls) -> dict[str, Any]:
        schema = cls.model_json_schema()
        properties = {name: _plain(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        function = {"name": cls.name, "description": cls.description, "parameters": parameters}
        return {"type": "function", "function": function}


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """Only the type and its choices: some servers' templates break on `anyOf`."""
    field = field.get("anyOf", [field])[0]
    plain = {key: field[key] for key in ("type", "enum") if key in field}
    return plain | ({"items": _plain(field["items"])} if "items" in field else {})


def headline(name: str, arguments: Mapping[str, object]) -> str:
    """A call in one line, for status and reports."""
    if name == "shell":
        return one_line(f"$ {arguments.get('command', '')}", 160)
    subject = (arguments.get(key) for key in ("path", "question", "x", "y", "text", "keys"))
    return one_line(" ".join([name, *(str(part) for part in subject if part is not None)]), 160)
