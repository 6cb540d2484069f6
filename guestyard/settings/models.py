"""The settings of one model."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from guestyard.settings.fields import Name, Positive, Seconds, Section, Token, check_url, with_secret_files

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_OUR_HEADERS = ("content-type", "content-length", "transfer-encoding")
_OUR_FIELDS = ("messages", "tools", "tool_choice", "stream")
_SETTING_FOR_FIELD = {
    "model": "name",
    "temperature": "temperature",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
}


class ModelSettings(Section):
    """A model on an OpenAI-compatible server. A task uses the model that it names, or else the one called
    `default`, or else the only one. See docs/reference/models.md."""

    base_url: str
    """The server's base URL, which often ends in `/v1`."""
    name: Annotated[str, Field(min_length=1)]
    """The model's name on that server."""
    api_key: Token | None = None
    """The server's API key, if it needs one."""
    headers: dict[str, Token] = {}
    """More HTTP headers for each request. Their values are treated as secrets."""
    extra_body: dict[str, Any] = {}
    """More JSON fields for each request, such as `top_p`."""
    context_tokens: Annotated[Positive, Field(ge=1024)] = 32768
    """The largest context that the agent uses. If the server tells its own size, this can only lower it.
    Default: the server's size, or 32768 if it does not tell."""
    vision: bool = False
    """Whether the model can see images, such as screenshots."""
    guided: bool | None = None
    """Whether the agent gets the extra help that a small model needs. Default: true if the server says that
    the model has under 5 billion parameters."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """The sampling temperature. Ollama uses 1 if this is not set, whatever the model's own file says.
    Default: the server's."""
    max_tokens: Positive | None = None
    """The most tokens in one reply. Default: the server's limit."""
    silence_seconds: Seconds = 900
    """The longest wait for the first token of a reply, or for the next one."""
    retry_seconds: Annotated[float, Field(ge=0)] = 600
    """How long to retry a server that is unreachable or busy. Default: 600, or 30 if there is a
    `fallback`."""
    max_concurrent: Positive | None = None
    """The most requests at a time, from all workers together. `guestyard init` writes 1 for a local server.
    Default: no limit."""
    fallback: Name | None = None
    """The model that takes over a job if this one fails, by its name under `models`."""
    prompt_price: Annotated[float, Field(ge=0, le=10**9)] = 0
    """The price of a million prompt tokens. Prices give a job's `usage.cost`, which its `limits.cost`
    caps."""
    completion_price: Annotated[float, Field(ge=0, le=10**9)] = 0
    """The price of a million completion tokens."""

    @property
    def limits_context(self) -> bool:
        return "context_tokens" in self.model_fields_set

    def usable_context(self, served: int | None) -> int:
        """`served` is the size that the server tells. `context_tokens`, if it is set, can only lower that."""
        if served is None:
            return self.context_tokens
        return min(served, self.context_tokens) if self.limits_context else served

    @model_validator(mode="before")
    @classmethod
    def _less_patient_with_a_fallback(cls, data: object) -> object:
        return {"retry_seconds": 30, **data} if isinstance(data, Mapping) and data.get("fallback") else data

    @field_validator("base_url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        check_url(url.strip(), "http", "https")
        parts = urlsplit(url.strip())
        return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions")).geturl()

    @field_validator("headers", mode="before")
    @classmethod
    def _headers(cls, headers: object, info: ValidationInfo) -> object:
        if not isinstance(headers, Mapping):
            return {} if headers is None else headers
        for name in map(str, headers):
            # A name that is wrong may be a whole header with its secret, so the message does not repeat it.
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name has only letters, digits and signs such as '-', and no ':'")
            if name.lower() in _OUR_HEADERS:
                raise ValueError(f"{name} is set by Guestyard")
        return with_secret_files(headers, {name.removesuffix("_file") for name in headers}, info)

    @field_validator("extra_body")
    @classmethod
    def _extra_body(cls, fields: dict[str, Any]) -> dict[str, Any]:
        for name in fields:
            if name in _OUR_FIELDS:
                raise ValueError(f"{name} is set by Guestyard")
            if name in _SETTING_FOR_FIELD:
                raise ValueError(
                    f"use the model's setting {_SETTING_FOR_FIELD[name]} in place of {name} here"
                )
        try:
            json.dumps(fields, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("must hold only what JSON can: no date, time, nan or inf") from None
        return fields
