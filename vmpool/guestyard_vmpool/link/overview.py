"""A runner's overview of its machine and its project folder, as the host reads it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from guestyard_vmpool.link.output import RunResult


class FolderEntry(BaseModel):
    name: str
    # None for a folder.
    size: Annotated[int, Field(ge=0, lt=2**63)] | None
    # Known only after a close look.
    is_short_text: bool = False


class Overview(BaseModel):
    system: str
    rights: Literal["root", "sudo", "administrator", "user"]
    folder: str
    # The top level of the project folder, by name, with hidden entries last. After a close look at a small
    # project, the paths in its folders follow.
    entries: list[FolderEntry]
    has_more: bool
    # The text of the project's AGENTS.md.
    notes: str = ""


def overview_in(result: RunResult) -> Overview | None:
    """None if the runner gave none, as that of an older version does."""
    facts, _, notes = result.text().partition("\n")
    try:
        return Overview.model_validate_json(facts).model_copy(update={"notes": notes})
    except ValidationError:
        return None
