"""Takes the values of secrets out of the other fields of a request, where its sender has pasted them."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel

from guestyard.types.errors import InvalidRequestError
from guestyard.types.git_sources import USE_A_SECRET
from guestyard.types.masks import Masks
from guestyard.types.spec import JobSpec

M = TypeVar("M", bound=BaseModel)

# The fields that hold free text, at any depth. A guest gets the values back in place of their marks.
_TEXTS = (
    *("task", "script", "setup", "env", "checks", "labels", "calls", "arguments"),
    *("instructions", "description", "message", "history", "text"),
)


def hidden(record: M, masks: Masks) -> M:
    """A copy with marks in place of the values."""

    def hide(value: Any) -> Any:
        if isinstance(value, list):
            return [hide(each) for each in value]
        return hidden(value, masks) if isinstance(value, BaseModel) else masks.hide(value)

    if not masks:
        return record
    changes = {name: hide(value) for name, value in record if name in _TEXTS}
    return record.model_copy(
        update={name: new for name, new in changes.items() if new != getattr(record, name)}
    )


def refuse_in_names(spec: JobSpec, masks: Masks) -> None:
    """A mark cannot stand for a value in these."""
    names = {
        "source": spec.source and [spec.source.git, spec.source.ref],
        "project": spec.project,
        "files": [file.name for file in spec.files],
        "labels": list(spec.labels),
        "env": list(spec.env),
        "secrets": spec.secret_names,
        "network": spec.network if isinstance(spec.network, list) else None,
        "conversation": spec.conversation,
        "result_schema": spec.result_schema and json.dumps(spec.result_schema, ensure_ascii=False),
    }
    for field, value in names.items():
        refuse_in(field, value, masks)


def refuse_in(field: str, names: object, masks: Masks) -> None:
    if masks.hide(names) != names:
        fix = USE_A_SECRET if field == "source" else "use another name"
        raise InvalidRequestError(
            field, f"a name here holds the value of a secret, and would be shown; {fix}"
        )
