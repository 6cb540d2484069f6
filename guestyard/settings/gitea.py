"""Settings for publishing to Gitea or Forgejo."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from guestyard.settings.fields import LocalFile, Seconds, Section, Token, check_url
from guestyard.types.requests import matching

GiteaName = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", "a name in Gitea is up to 40 letters, digits, '.', '_' or '-'"
    ),
]


class GiteaSettings(Section):
    url: str
    token: Annotated[Token, Field(min_length=1)]
    organization: GiteaName | None = None
    permission: Literal["read", "write"] = "write"
    ca_file: LocalFile | None = None
    wait_seconds: Seconds = 20

    @field_validator("url")
    @classmethod
    def _url(cls, url: str) -> str:
        url = url.strip()
        check_url(url, "http", "https")
        if set(url) & set("@?#"):
            raise ValueError("must be the address of Gitea's front page, with no login or query; set token")
        return url.rstrip("/").removesuffix("/api/v1")

    @property
    def is_tls(self) -> bool:
        return self.url.lower().startswith("https:")
