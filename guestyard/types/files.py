"""A job's files, as clients see them."""

from pydantic import BaseModel


class JobFile(BaseModel):
    path: str
    size: int
    executable: bool
    # Signed, so it needs no key.
    url: str
    # The target, if this is a symlink. A download then gives that text, and never what it points to.
    link: str | None = None
    # Whether the job made it or changed its content, and whether it changed its executable bit.
    changed: bool = True
    mode_changed: bool = False
    # A secret's value is in it, so its `url` does not work. Download it with a key.
    holds_secret: bool = False


class JobFiles(BaseModel):
    """What the last save holds. `note` says what it left out, or why a later one failed."""

    files: list[JobFile]
    empty_folders: list[str] = []
    # The files that the job started with, and no longer has.
    deleted: list[str] = []
    commit: str | None = None
    zip_url: str | None = None
    note: str | None = None


class Project(BaseModel):
    name: str
    commit: str
    # Only an admin's list has it.
    owner: str | None = None


class ProjectFile(BaseModel):
    path: str
    size: int
    executable: bool
    # The target, if this is a symlink.
    link: str | None = None


class ProjectFiles(BaseModel):
    """What the project's next job would start from."""

    files: list[ProjectFile]
    commit: str


class ProjectList(BaseModel):
    projects: list[Project]
