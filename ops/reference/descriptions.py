"""A setting's description is the docstring below it. It is read here, so that no command pays to parse it."""

import ast
import inspect
from functools import cache
from itertools import pairwise

from pydantic import BaseModel

from guestyard.settings import PROVIDERS, Settings
from guestyard.settings.fields import Section


def table_in(annotation: object) -> type[Section] | None:
    """The class of a setting that is a table, or that holds tables by name."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(table_in, getattr(annotation, "__args__", ()))), None)


def all_tables() -> dict[str, type[Section]]:
    found: list[type[Section]] = [Settings, *PROVIDERS.values()]
    for table in found:
        found.extend(filter(None, (table_in(field.annotation) for field in table.model_fields.values())))
    return {table.__name__: table for table in found}


@cache
def _docstrings(table: type[BaseModel]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(table)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found


def describe(table: type[Section], name: str | None = None) -> str:
    """The description of a table, or of one of its settings, on one line."""
    if name is None:
        text = table.__doc__
    elif inner := table_in(table.model_fields[name].annotation):
        return describe(inner)
    else:
        owner = next(each for each in table.__mro__ if name in inspect.get_annotations(each))
        text = _docstrings(owner).get(name)
    if not text:
        raise ValueError(f"{table.__name__}{f'.{name}' if name else ''} needs a docstring that describes it.")
    return " ".join(text.split())
