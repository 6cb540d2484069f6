"""The pieces of a reply, in the shapes that real servers send."""

from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, model_validator


class Function(BaseModel, extra="allow"):
    name: str | None = None
    arguments: Any = None


class CallDelta(BaseModel, extra="allow"):
    id: str | int | None = None
    index: int | None = None
    type: Any = None
    function: Function | None = None


class Delta(BaseModel, extra="allow"):
    content: str | None = None
    tool_calls: list[CallDelta] | None = None
    refusal: str | None = None
    # Named so that they are not sent back.
    role: Any = None
    index: Any = None
    annotations: Any = None

    @model_validator(mode="before")
    @classmethod
    def _content_in_parts(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(parts := fields.get("content"), list):
            texts = (part.get("text") for part in parts if isinstance(part, dict))
            return fields | {"content": "".join(text for text in texts if isinstance(text, str))}
        return fields


class _Choice(BaseModel):
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None


class TokenCounts(BaseModel):
    prompt_tokens: NonNegativeInt | None = Field(None, lt=2**32)
    completion_tokens: NonNegativeInt | None = Field(None, lt=2**32)
    total_tokens: NonNegativeInt | None = Field(None, lt=2**33)

    @property
    def written(self) -> int:
        """Gemini counts thinking only in the total, and bills it as output."""
        rest = (self.total_tokens or 0) - self.prompt_tokens if self.prompt_tokens else 0
        return max(self.completion_tokens or 0, rest)


class Chunk(BaseModel):
    """A piece of a streamed reply, or a whole one."""

    choices: list[_Choice] | None = None
    usage: TokenCounts | None = None
    error: Any = None
    system_fingerprint: Any = None
