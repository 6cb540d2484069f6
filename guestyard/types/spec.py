"""What a job was asked to do. It is stored once, apart from the job's state, and never changes."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from guestyard.types.requests import ConfirmMode, JobKind, JobOptions
from guestyard.types.tolerance import Open, as_record

if TYPE_CHECKING:

    class StoredOptions(JobOptions, extra="ignore", strict=False): ...

else:
    StoredOptions = as_record(JobOptions)


class Limits(BaseModel):
    seconds: float
    steps: int
    tokens: int | None = None
    cost: float | None = None


class PastMessage(BaseModel):
    """An earlier message of the conversation that a job carries on."""

    role: Open[Literal["user", "assistant"]]
    text: str


class InputFile(BaseModel):
    """An upload. It appears in the project folder under its name."""

    id: str
    name: str
    size: int
    content_type: str


class JobSource(BaseModel):
    upload: str | None = None
    git: str | None = None
    ref: str | None = None


class ProjectRef(BaseModel):
    owner: str
    name: str


class Save(BaseModel):
    """A job's files at one moment: their number, their bytes, and the commit of all but the ignored."""

    id: str
    commit: str
    files: int
    size: int
    # Some of its files or commits have a secret's value in them, and are withheld from Gitea and from links.
    holds_secrets: bool = False


class PublicSpec(StoredOptions):
    """The part of a spec that its owner sees again in the `Job`."""

    kind: Open[JobKind]
    image: str
    # In place of `project`: one that is restored into the guest, and never saved back.
    starts_from: ProjectRef | None = None
    # An archive that is unpacked as the project folder, or a repository that is cloned there.
    source: JobSource | None = None
    # An earlier job, and its last save, from which this one starts.
    follows: str | None = None
    inherits: Save | None = None
    files: list[InputFile] = []
    model: str | None = None
    confirm: Open[ConfirmMode] = "never"
    # From a saved agent: added to the system prompt, the only tools that it may use, and earlier messages.
    instructions: str | None = None
    tools: list[str] | None = None
    history: list[PastMessage] = []
    agent: str | None = None
    agent_version: int | None = None
    conversation: str | None = None
    # The agent's author, whose limits the job counts against in place of its owner's.
    run_as: str | None = None
    limits: Limits
    # As a gateway with `gitea_by_email` forwarded it.
    owner_email: str | None = None
    # Their values are stored apart, until the job ends.
    secret_names: list[str] = []


class JobSpec(PublicSpec):
    """All of it, with every default filled in. A field declared here reaches workers, and no client."""
