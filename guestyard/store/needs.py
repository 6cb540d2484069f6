"""What a job needs of a worker, and what a worker is able to do, as words that the scripts compare.

    model:NAME              a model in the worker's settings
    instance:NAME           an instance in its settings
    image:INSTANCE/NAME     an image of that instance
    field:PATH[=VALUE]      a field of a job, or one of its fixed values, that the worker's version knows
    entry:TYPE              a type of transcript entry that its version knows
    webhook:KEY             a key's webhook in its settings. This and the next are lanes of follow-ups
    release:gitea           Gitea in its settings

The fields come from the types, so a new one needs no code here. Its default must mean what its absence meant.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from guestyard.settings import Settings
from guestyard.types.agents import AgentDefinition
from guestyard.types.errors import SetupError
from guestyard.types.requests import RecordedCall
from guestyard.types.spec import JobSpec
from guestyard.types.transcript import ENTRY_TYPES, Entry, Fallback

_NEEDED = {
    "model": "the model {} in its settings",
    "instance": "the instance {} in its settings",
    "image": "the image {} in its settings",
    "field": "a version that knows the field {}",
    "entry": "a version that knows the transcript entry {}",
}


def abilities_of(settings: Settings) -> str:
    words = [*_abilities_of_this_version(), *(f"model:{name}" for name in settings.models)]
    for name, instance in settings.instances.items():
        words += [f"instance:{name}", *(f"image:{name}/{image}" for image in instance.images)]
    words += [f"webhook:{name}" for name, key in settings.keys.items() if key.webhook_url]
    return " ".join([*words, "release:gitea"] if settings.gitea else words)


def needs_of_job(spec: JobSpec, calls: Sequence[RecordedCall]) -> str:
    words = {*_used_fields(spec, "field:")}
    for call in calls:
        words.update(_used_fields(call, "field:calls."))
    return " ".join(sorted(words | {f"model:{spec.model}"} if spec.model else words))


def needs_of_entries(entries: Iterable[Entry]) -> list[str]:
    """What a worker needs to continue a transcript that has these."""
    words = set()
    for entry in entries:
        words.add(f"entry:{entry.type}")
        if isinstance(entry, Fallback):
            words.add(f"model:{entry.model}")
    return sorted(words)


def needs_of_agent(definition: AgentDefinition) -> str:
    return " ".join(_used_fields(definition, "field:agent."))


def require_known_fields(needs: str, what: str) -> None:
    """Before a job is built from a record, because leaving a field out would change what the job does."""
    known = {*_abilities_of_this_version(), *_known_fields(AgentDefinition, "field:agent.")}
    if unknown := [need for need in needs.split() if need.startswith("field:") and need not in known]:
        raise SetupError(f"{what} needs an API with {in_words(unknown)}. Try again after the upgrade.")


def in_words(needs: Iterable[str]) -> str:
    """To follow "a worker with"."""
    parts = (need.partition(":") for need in needs)
    return " and ".join(_NEEDED.get(kind, f"{kind} {{}}").format(name) for kind, _, name in parts)


@cache
def _abilities_of_this_version() -> tuple[str, ...]:
    entries = (f"entry:{name}" for name in ENTRY_TYPES)
    return (*_known_fields(JobSpec, "field:"), *_known_fields(RecordedCall, "field:calls."), *entries)


def _is_model(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


@cache
def _fixed_values(model: type[BaseModel], name: str, is_list: bool) -> bool:
    kinds = list(_members(model.model_fields[name].annotation))
    if is_list:
        # A field may be either a fixed word or a list of free text.
        kinds = [part for kind in kinds if get_origin(kind) is list for part in _members(kind)]
    return any(get_origin(kind) is Literal for kind in kinds)


def _members(annotation: object) -> Iterator[Any]:
    """A type, and all that it is made of."""
    yield annotation
    for part in get_args(annotation):
        yield from _members(part)


def _known_fields(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in _members(field.annotation):
            if get_origin(kind) is Literal:
                yield from (f"{prefix}{name}={value}" for value in get_args(kind))
            elif _is_model(kind):
                yield from _known_fields(kind, f"{prefix}{name}.")


@cache
def _defaults(model: type[BaseModel]) -> list[tuple[str, object]]:
    return [(name, field.default) for name, field in model.model_fields.items()]


def _used_fields(record: BaseModel, prefix: str) -> Iterator[str]:
    values = vars(record)
    for name, default in _defaults(type(record)):
        if (value := values[name]) == default:
            continue
        yield prefix + name
        for part in (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        ):
            if isinstance(part, BaseModel):
                yield from _used_fields(part, f"{prefix}{name}.")
            elif _fixed_values(type(record), name, isinstance(value, list)):
                yield f"{prefix}{name}={part}"
