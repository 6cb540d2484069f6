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
    """With this table, projects are published to Gitea or Forgejo. Leave it out to publish nothing. See
    docs/reference/gitea.md."""

    url: str
    """Gitea's address, as the workers reach it. Links for people come from Gitea itself, which builds them
    from its `ROOT_URL`."""
    token: Annotated[Token, Field(min_length=1)]
    """An access token with the scopes `write:repository`, `read:user` and `write:organization`. With no
    `organization`, it needs `write:repository` and `write:user`."""
    organization: GiteaName | None = None
    """The organization that holds the repositories. Its owners can open them all. Let nobody else create
    repositories there. Default: the account of the token's user."""
    permission: Literal["read", "write"] = "write"
    """The access that a person gets to their own repository. `read` keeps them from pushing."""
    ca_file: LocalFile | None = None
    """The certificate authorities that Gitea's certificate is checked against. Default: the system's."""
    wait_seconds: Seconds = 20
    """The longest that Gitea can delay a job's start, and again its end."""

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
