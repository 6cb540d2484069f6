"""Fixed sets of words that also take the words of a later version. For records, and never for requests."""

from enum import StrEnum
from typing import Annotated, Self, TypeVar

from pydantic import PlainSerializer, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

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
