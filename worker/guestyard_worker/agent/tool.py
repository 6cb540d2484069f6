"""What a tool is: a model of its arguments that can perform itself."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from guestyard.errors import GuestyardError
from guestyard.jobs import Question
from guestyard.settings import AgentSettings
from guestyard.store.coordination import Coordination
from guestyard.transcript import Call, CallStatus, Entry, Result
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_worker.agent.budget import Budget
from guestyard_worker.agent.desktop import Desktop
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.agent.schemas import schema_of
from guestyard_worker.saves.keeper import Keeper

Filled = Annotated[str, Field(min_length=1)]
# A call's result with whatever is recorded beside it, or a question that the job must wait on.
Ending = list[Entry] | Question
# `write` changes files, and `run` can do anything.
Risk = Literal["read", "write", "run", "ask", "delegate"]
ALL_RISKS: frozenset[Risk] = frozenset(get_args(Risk))


class NotRunError(GuestyardError):
    """A call that did nothing, and what the model is told."""

    def __init__(self, message: str, status: CallStatus = "refused") -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Bench:
    """What one loop and its tools work with. `risks` says what they may do just now."""

    journal: Journal
    budget: Budget
    tools: Mapping[str, type["Tool"]]
    risks: Callable[[], frozenset[Risk]]
    runner: RunnerClient
    desktop: Desktop
    keeper: Keeper
    models: ModelCalls
    coordination: Coordination
    settings: AgentSettings


class Tool(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    name: ClassVar[str]
    # Every word costs a slow model time.
    description: ClassVar[str]
    risk: ClassVar[Risk] = "run"

    @abstractmethod
    async def perform(self, bench: Bench, call: Call) -> Ending: ...

    async def resume(self, bench: Bench, call: Call) -> Ending:
        """Go on with a call that an earlier attempt started. The runner, for one, runs each id only once."""
        return await self.perform(bench, call)

    async def stop(self, bench: Bench, call: Call, status: CallStatus) -> Result:
        """End a call that was cut off, and say what came of it. This has half a second."""
        return Result(call_id=call.call_id, status=status, output="")

    def seconds(self, bench: Bench) -> float:
        return bench.settings.command_seconds

    def deadline(self, bench: Bench, call: Call) -> float | None:
        """Seconds from now. The guest first gets time to enforce the limit, or to come back from a reboot."""
        limits, spent = bench.runner.channel.limits, call.seconds_left - bench.journal.attempt.seconds_left()
        own = max(self.seconds(bench) - spent, 0) + 2 * limits.patience_seconds
        return min(own, bench.budget.working_seconds() + 2 * limits.poll_seconds)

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
    def definition(cls) -> dict[str, Any]:
        function = {"name": cls.name, "description": cls.description, "parameters": schema_of(cls)}
        return {"type": "function", "function": function}


def resolve(tools: Iterable[type[Tool]], risks: frozenset[Risk]) -> dict[str, type[Tool]]:
    return {tool.name: allowed for tool in tools if (allowed := tool.within(risks))}
