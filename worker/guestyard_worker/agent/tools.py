"""The agent's tools: their names, arguments and descriptions. Every word costs a slow model time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from guestyard.requests import MAX_TEXT
from guestyard.text import one_line

Filled = Annotated[str, Field(min_length=1)]


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class Shell(Arguments):
    command: Filled
    timeout_seconds: Annotated[float, Field(ge=0)] | None = None


class ReadFile(Arguments):
    path: Filled


class WriteFile(Arguments):
    path: Filled
    content: str


class EditFile(Arguments):
    path: Filled
    # Models are trained on several spellings of these two.
    old: Filled = Field(validation_alias=AliasChoices("old", "old_text", "old_string", "old_str"))
    new: str = Field(validation_alias=AliasChoices("new", "new_text", "new_string", "new_str"))


class AskUser(Arguments):
    question: Annotated[Filled, Field(max_length=MAX_TEXT)]
    options: Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=20)] | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]

    def definition(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema()
        properties = {name: _plain(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """Only the type: some servers' templates break on `anyOf`."""
    field = field.get("anyOf", [field])[0]
    return {"type": field["type"]} | ({"items": _plain(field["items"])} if "items" in field else {})


def _by_name(*tools: Tool) -> dict[str, Tool]:
    return {tool.name: tool for tool in tools}


GUEST_TOOLS = _by_name(
    Tool("shell", "Run a bash command in the project folder. Returns its output and exit code.", Shell),
    Tool("read_file", "Read a text file.", ReadFile),
    Tool("write_file", "Create or replace a text file.", WriteFile),
    Tool("edit_file", "Replace the text old, which must occur once in the file, with new.", EditFile),
)
ALL_TOOLS = GUEST_TOOLS | _by_name(
    Tool("ask_user", "Ask the user a question. Only when you cannot go on without the answer.", AskUser)
)


def headline(name: str, arguments: Mapping[str, object]) -> str:
    """A call in one line, for status and reports."""
    if name == "shell":
        return one_line(f"$ {arguments.get('command', '')}", 160)
    return one_line(f"{name} {arguments.get('path') or arguments.get('question') or ''}", 160)
