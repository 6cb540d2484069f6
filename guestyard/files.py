"""A job's files, as clients see them and as a save records them."""

from pydantic import BaseModel, TypeAdapter


class JobFile(BaseModel):
    path: str
    size: int
    executable: bool
    # Signed, so it needs no key.
    url: str


class JobFiles(BaseModel):
    """What the last save holds. `note` says what it left out, or why a later one failed."""

    files: list[JobFile]
    commit: str | None = None
    zip_url: str | None = None
    note: str | None = None


class ZipMember(BaseModel):
    """A file of a save, and the offsets in its zip between which its deflated bytes lie."""

    path: str
    size: int
    executable: bool
    span: tuple[int, int]


ZIP_INDEX = TypeAdapter(list[ZipMember])


class Project(BaseModel):
    name: str
    commit: str


class ProjectList(BaseModel):
    projects: list[Project]
