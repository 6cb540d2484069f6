"""Every stored type, and every type that the client returns, reads what a later version has written."""

import importlib
import inspect
import json
import pkgutil
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from pydantic import BaseModel, TypeAdapter, ValidationError

import guestyard
from guestyard.saves.records import Details
from guestyard.settings.fields import Section
from guestyard.store.jobs import StoredCall
from guestyard.types.agents import Agent
from guestyard.types.jobs import Judgement, Outcome
from guestyard.types.requests import Body
from guestyard.types.transcript import Transcript

LATER = "from_a_later_version"
PLAIN_VALUES = (True, 1, "ab", "a" * 40, "refs/heads/a")


def is_model(kind):
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def models_in(annotation):
    if is_model(annotation):
        yield annotation
        annotation = tuple[*(field.annotation for field in annotation.model_fields.values())]
    for part in get_args(annotation):
        yield from models_in(part)


def records():
    """All but requests, settings and Outcome, which is never read back. Those count when inside a record."""
    found = {StoredCall}
    for module in pkgutil.walk_packages(guestyard.__path__, "guestyard."):
        kinds = filter(is_model, vars(importlib.import_module(module.name)).values())
        ours = (kind for kind in kinds if kind.__module__.startswith("guestyard."))
        found |= {kind for kind in ours if not issubclass(kind, Body | Section | Outcome)}
    for _, method in inspect.getmembers(guestyard.AsyncClient, inspect.isfunction):
        found |= {*models_in(get_type_hints(method).get("return"))}
    return sorted({inner for kind in found - {BaseModel} for inner in models_in(kind)}, key=repr)


def later(annotation, name=None):
    """A value of this type, with one more field in each object and a new word wherever words are fixed."""
    kind = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    origin, parts = get_origin(kind), get_args(kind)
    if is_model(kind):
        fields = {name: later(field.rebuild_annotation(), name) for name, field in kind.model_fields.items()}
        return fields | {LATER: 1}
    if origin is Literal:
        # An entry's own type tells it from the others.
        return parts[0] if name == "type" else LATER
    if inspect.isclass(kind) and issubclass(kind, Enum):
        return LATER
    if origin in (Union, UnionType):
        return later(next(part for part in parts if part is not NoneType))
    if origin is dict:
        return {later(parts[0]): later(parts[1])}
    if origin in (list, tuple):
        return [later(part) for part in parts]
    if hasattr(kind, "_fields"):
        return [later(part) for part in get_type_hints(kind).values()]
    for value in PLAIN_VALUES:
        try:
            return TypeAdapter(annotation).validate_python(value, strict=True)
        except ValidationError:
            continue
    raise AssertionError(f"Add a value for {annotation} to PLAIN_VALUES.")


@pytest.mark.filterwarnings("error")
def test_every_record_takes_unknown_fields_and_values_and_can_be_written_again():
    kinds = records()
    assert {"Rules", "LimitRules", "Job", "Agent", "Manifest", "Head", "Event"} <= {k.__name__ for k in kinds}
    for kind in kinds:
        record = kind.model_validate_json(json.dumps(later(kind)))
        assert kind.model_validate(record.model_dump(mode="json")) == record


@pytest.mark.parametrize("kind", [Agent, Details])
def test_a_record_that_gets_rewritten_keeps_them(kind):
    assert kind.model_validate(later(kind)).model_copy().model_dump()[LATER] == 1


def test_an_unknown_entry_is_kept_and_a_damaged_one_is_not_taken_for_it():
    entries = [{"type": "snapshot", "helper": None, "disk": 3}]
    assert Transcript(entries=entries).model_dump() == {"entries": entries}
    with pytest.raises(ValidationError):
        Transcript(entries=[{"type": "result"}])


def test_an_unknown_verdict_is_no_success():
    assert Judgement(acceptance="disputed").acceptance == "unaccepted"
