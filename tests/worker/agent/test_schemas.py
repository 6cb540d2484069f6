import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from guestyard_worker.agent.asking import AskUser
from guestyard_worker.tools.commands import WindowsShell
from guestyard_worker.tools.tool import Tool


class Span(BaseModel):
    first: Annotated[int, Field(ge=1)]
    last: int | None = None


class Change(BaseModel):
    title: str = Field(description="A few words.")
    default: Literal["keep"] = "keep"
    lines: Span | None = None


def parameters(**fields):
    namespace = {"name": "t", "description": "d", "__annotations__": fields, "__module__": __name__}
    return type("Made", (Tool,), namespace).definition()["function"]["parameters"]


def test_nested_models_are_written_out_in_place():
    span = {
        "type": "object",
        "properties": {"first": {"type": "integer"}, "last": {"type": "integer"}},
        "required": ["first"],
    }
    change = {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "A few words."},
            "default": {"type": "string", "enum": ["keep"]},
            "lines": span,
        },
        "required": ["title"],
    }
    assert parameters(changes=list[Change], by_path=dict[str, Span], one=Span)["properties"] == {
        "changes": {"type": "array", "items": change},
        "by_path": {"type": "object", "additionalProperties": span},
        "one": span,
    }


def test_a_union_keeps_all_its_types_but_null():
    assert parameters(size=int | str | None)["properties"] == {
        "size": {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    }


def test_a_model_that_contains_itself_is_refused_by_name():
    class Folder(BaseModel):
        folders: list["Folder"]

    with pytest.raises(TypeError, match="Folder contains itself"):
        parameters(root=Folder)


def test_flat_tools_get_only_types_and_choices():
    assert [json.dumps(tool.definition()["function"]["parameters"]) for tool in (AskUser, WindowsShell)] == [
        '{"type": "object", "properties": {"question": {"type": "string"}, '
        '"options": {"type": "array", "items": {"type": "string"}}}, "required": ["question"]}',
        '{"type": "object", "properties": {"command": {"type": "string"}, "cwd": {"type": "string"}, '
        '"timeout_seconds": {"type": "number"}, '
        '"shell": {"type": "string", "enum": ["powershell", "cmd"]}}, "required": ["command"]}',
    ]
