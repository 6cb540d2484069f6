"""What a save keeps of a git repository beside its objects: its branches, its tags and HEAD."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

# The rules of `git check-ref-format`.
_FORBIDDEN = re.compile(r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$")


def is_kept(name: str) -> bool:
    """Whether this is the full and valid name of a branch or a tag."""
    return name.startswith(("refs/heads/", "refs/tags/")) and len(name) < 1024 and not _FORBIDDEN.search(name)


def _name(name: str) -> str:
    if not is_kept(name):
        raise ValueError("is not the name of a branch or a tag")
    return name


ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
RefName = Annotated[str, AfterValidator(_name)]


class References(BaseModel):
    # A branch, which may have no commit yet, or the commit of a detached HEAD.
    head: ObjectId | RefName
    refs: dict[RefName, ObjectId] = {}
    # The commits whose parents a shallow clone lacks.
    shallow: list[ObjectId] = []

    @property
    def commit(self) -> str | None:
        """The one that is checked out."""
        return self.refs.get(self.head) if self.head.startswith("refs/") else self.head

    @property
    def tips(self) -> set[str]:
        return {*self.refs.values(), *filter(None, [self.commit])}
