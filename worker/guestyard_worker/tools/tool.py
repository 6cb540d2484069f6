"""What a tool is: a name, a description, and a model of its arguments."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from guestyard.types.errors import GuestyardError
from guestyard.types.transcript import CallStatus
from guestyard_worker.tools.schemas import schema_of

Filled = Annotated[str, Field(min_length=1)]
# `write` changes files, and `run` can do anything.
Risk = Literal["read", "write", "run", "ask", "delegate"]
ALL_RISKS: frozenset[Risk] = frozenset(get_args(Risk))


class NotRunError(GuestyardError):
    """A call that did nothing, and what the model is told."""

    def __init__(self, message: str, status: CallStatus = "refused") -> None:
        super().__init__(message)
        self.status = status


class Tool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    name: ClassVar[str]
    # Every word costs a slow model time.
    description: ClassVar[str]
    risk: ClassVar[Risk] = "run"
    # Arguments that a guided agent is not told of. A small model fills in every one, and wrongly.
    advanced: ClassVar[tuple[str, ...]] = ()

    def seconds(self) -> float | None:
        """The time limit that this call sets for itself, if any."""
        return None

    @classmethod
    def within(cls, risks: frozenset[Risk]) -> type["Tool"] | None:
        """This tool as one who may take only these risks gets it."""
        return cls if cls.risk in risks else None

    @classmethod
    def may_change(cls, arguments: Mapping[str, Any]) -> bool:
        return cls.risk in ("write", "run")

    @classmethod
    def unknown_among(cls, given: Collection[str]) -> list[str]:
        """The arguments that this tool would not read. It reads only one spelling of each."""
        read = set()
        for name, field in cls.model_fields.items():
            alias = field.validation_alias
            spellings = alias.choices if isinstance(alias, AliasChoices) else [name]
            read.add(next((str(each) for each in spellings if each in given), name))
        return [name for name in given if name not in read]

    @classmethod
    @cache
    def definition(cls, *, is_guided: bool = False) -> dict[str, Any]:
        schema = schema_of(cls)
        for name in cls.advanced if is_guided else ():
            del schema["properties"][name]
        function = {"name": cls.name, "description": cls.description, "parameters": schema}
        return {"type": "function", "function": function}


def resolve(tools: Iterable[type[Tool]], risks: frozenset[Risk]) -> dict[str, type[Tool]]:
    return {tool.name: allowed for tool in tools if (allowed := tool.within(risks))}
