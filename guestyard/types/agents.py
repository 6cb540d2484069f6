"""Saved agents: what an author stores under a name, and what a caller may send to run one."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from guestyard.types.network import NetworkRule
from guestyard.types.requests import (
    PROJECT_NAME,
    PROJECT_RULE,
    Body,
    Commands,
    FilledText,
    JobLimits,
    ReplayableTool,
    ResultSchema,
    ShortText,
    Source,
    matching,
)
from guestyard.types.spec import JobSource
from guestyard.types.tolerance import Open
from guestyard.types.variables import MAX_SECRETS, Secrets, Variables, check_names_differ

MAX_PAST_MESSAGES = 100

ToolName = Literal[ReplayableTool, "ask_user", "commit", "delegate"]
_Uploads = Annotated[list[ShortText], Field(max_length=100)]


class AgentOptions(Body):
    """What an author decides, and can read back. Left out, `tools` is every tool."""

    instructions: FilledText
    description: ShortText = ""
    image: ShortText | None = None
    model: ShortText | None = None
    tools: Annotated[list[ToolName], Field(max_length=50)] | None = None
    limits: JobLimits = JobLimits()
    checks: Commands = []
    result_schema: ResultSchema | None = None
    plan: bool = False
    unattended: bool = False
    run_as_author: bool = False
    project: Annotated[str, matching(PROJECT_NAME, PROJECT_RULE)] | None = None
    setup: Commands = []
    env: Variables = {}
    # The service sets it. It is taken and ignored, so that an agent that was read can be saved again.
    secret_names: Annotated[list[ShortText], Field(max_length=MAX_SECRETS)] = []


class AgentDefinition(AgentOptions):
    """What an author sends."""

    source: Source | None = None
    network: NetworkRule | None = None
    # They replace all that the agent has. Left out, those stay.
    secrets: Secrets | None = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.source and self.source.upload:
            raise ValueError("an agent's source must be a git repository, because an upload expires")
        if self.source and self.project:
            raise ValueError("a run starts from either source or project; send only one")
        return self

    @model_validator(mode="after")
    def _only_the_authors_secrets(self) -> Self:
        if self.secrets and not self.run_as_author:
            raise ValueError(
                "secrets lend the author's access to every caller; set run_as_author too, "
                "or send secrets = {} to delete those that the agent has"
            )
        check_names_differ(self.env, self.secrets)
        return self

    @model_validator(mode="after")
    def _only_the_authors_project(self) -> Self:
        # Otherwise one person's instructions would run on another's project.
        if self.project and not self.run_as_author:
            raise ValueError("project lends one of the author's to every caller; set run_as_author too")
        return self


class AgentLimits(JobLimits, extra="allow"):
    pass


class AgentSource(JobSource, extra="allow"):
    pass


class Agent(AgentOptions, extra="allow"):
    """It keeps the fields of a later version, so that reading, editing and saving it loses none."""

    SET_BY_SERVICE: ClassVar = ("name", "author", "version", "updated_at")

    tools: list[Open[ToolName]] | None = None
    limits: AgentLimits = AgentLimits()
    source: AgentSource | None = None
    network: Open[Literal["internet", "none"]] | list[str] | None = None
    name: str
    author: str
    version: int
    updated_at: float


class AgentList(BaseModel):
    agents: list[Agent]


class EarlierMessage(Body):
    role: Literal["user", "assistant"]
    text: FilledText
    files: _Uploads = []


class RunRequest(Body):
    """Only inputs. With a `conversation`, `history` is ignored."""

    message: FilledText
    files: _Uploads = []
    history: Annotated[list[EarlierMessage], Field(max_length=MAX_PAST_MESSAGES)] = []
    conversation: Annotated[ShortText, Field(min_length=1)] | None = None
