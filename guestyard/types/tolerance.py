"""Types that also take what a later version writes. For records, and never for requests."""

from enum import StrEnum
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    PlainSerializer,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
)

T = TypeVar("T")


def if_unknown(instead: str | None) -> WrapValidator:
    """Reads an unknown word as `instead`, or with None as itself."""

    def read(value: object, known: ValidatorFunctionWrapHandler) -> object:
        try:
            return known(value)
        except ValidationError:
            if isinstance(value, str):
                return instead or value
            raise

    return WrapValidator(read)


# Around a Literal. Code that branches on the value needs a safe default.
Open = Annotated[T, if_unknown(None), PlainSerializer(lambda word: word)]


class OpenEnum(StrEnum):
    """An unknown word becomes a value that equals no member."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_ = unknown._value_ = value
        return unknown


@cache
def as_record(request: type[BaseModel]) -> type[BaseModel]:
    """The same fields with none of a request's checks, which a later version may have relaxed."""
    fields: dict[str, Any] = {
        name: (_unchecked(field.annotation), field.default) for name, field in request.model_fields.items()
    }
    return create_model(f"{request.__name__}Record", **fields)


def _unchecked(annotation: Any) -> Any:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is None:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        return as_record(annotation) if is_model else annotation
    if origin is Annotated:
        return _unchecked(parts[0])
    if origin is Literal:
        return cast(Any, Open)[annotation]
    return (Union if origin is UnionType else origin)[tuple(map(_unchecked, parts))]
