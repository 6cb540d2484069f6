"""The tools that /mcp/guest offers: the agent's own, and those that only a client outside the guest needs."""

from importlib.resources import files
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from guestyard.types.calls import CALL_ID, Filled
from guestyard.types.requests import Body, ShortText

GUEST_ID = "guest_id"
# Clients hold a result in memory, and many show it to their model.
MAX_FILE_BYTES = 8 * 2**20


class Definition(BaseModel):
    name: str
    description: str
    parameters: dict[str, Any]
    only_reads: bool = False
    screen: bool = False

    def with_guest_id(self) -> "Definition":
        field = {"type": "string", "description": "The id that start_guest gave."}
        parameters = self.parameters | {
            "properties": {GUEST_ID: field, **self.parameters["properties"]},
            "required": [GUEST_ID, *self.parameters["required"]],
        }
        return self.model_copy(update={"parameters": parameters})


# By operating system. `make tools` writes the file from the worker's tools, and a test compares the two.
_AGENT_TOOLS = TypeAdapter(dict[str, list[Definition]]).validate_json(
    (files(__package__) / "agent_tools.json").read_bytes()
)
AGENT_TOOL_NAMES = {tool.name for tools in _AGENT_TOOLS.values() for tool in tools}


class OwnTool(Body):
    model_config = ConfigDict(strict=False)

    name: ClassVar[str]
    description: ClassVar[str]
    only_reads: ClassVar[bool] = False

    @classmethod
    def definition(cls) -> Definition:
        schema = cls.model_json_schema()
        properties = {
            name: {key: value for key, value in field.items() if key in ("type", "items", "description")}
            for name, field in schema["properties"].items()
        }
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        return Definition(
            name=cls.name, description=cls.description, parameters=parameters, only_reads=cls.only_reads
        )


class StartGuest(OwnTool):
    name = "start_guest"
    description = (
        "Start a disposable machine of your own, and get the guest_id that the other tools need. "
        "Start one for a piece of work, and end it with end_guest."
    )

    git: str = Field("", description="The URL of a repository to clone as the project folder.")
    follows: ShortText = Field("", description="The id of a guest that has ended, to go on from its files.")


class EndGuest(OwnTool):
    name = "end_guest"
    description = "Save the project folder, destroy the machine, and get a link to the files."


class Wait(OwnTool):
    name = "wait"
    description = "Go on waiting for a call that is still running. With stop, end it instead."

    call_id: Annotated[str, Field(pattern=CALL_ID)]
    stop: bool = False


class PutFile(OwnTool):
    name = "put_file"
    description = "Put a binary file on the machine. Send one of base64 and upload. For text, use write_file."

    path: Filled
    base64: str = Field("", description="The file's bytes, up to 700 kB.")
    upload: ShortText = Field("", description="The id of a file that was sent to POST /v1/uploads.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.base64) == bool(self.upload):
            raise ValueError("send exactly one of base64 and upload")
        return self


class GetFile(OwnTool):
    name = "get_file"
    description = (
        f"Hand a file of up to {MAX_FILE_BYTES >> 20} MiB to the user's application, byte for byte. "
        "To read a file yourself, use read_file."
    )
    only_reads = True

    path: Filled


OWN_TOOLS = {tool.name: tool for tool in (StartGuest, Wait, PutFile, GetFile, EndGuest)}


def offered(system: str, *, screen: bool, by_id: bool) -> list[Definition]:
    """`by_id` is for a client whose requests do not say which conversation they belong to."""
    tools = [tool for tool in _AGENT_TOOLS[system] if screen or not tool.screen]
    tools += [tool.definition() for tool in OWN_TOOLS.values() if tool is not StartGuest]
    return [StartGuest.definition(), *(tool.with_guest_id() for tool in tools)] if by_id else tools
