"""The address and the ref of a repository that a guest clones, and how they are checked."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from guestyard.types.references import is_kept

# The secret, and the variable, with which a guest logs in to that repository's server.
TOKEN, USERNAME = "GIT_TOKEN", "GIT_USERNAME"
USE_A_SECRET = (
    f"pass the token or password as the secret {TOKEN}, and any user name as the variable {USERNAME}"
)

_URL = re.compile(r"(https?://(?:\w[\w.-]*|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?)(/[\w.~%+=,:@/-]*)?", re.ASCII)


def origin_of(url: str) -> str:
    """Its scheme, host and port."""
    return "/".join(url.split("/")[:3])


def _url(url: str) -> str:
    # No message repeats the URL, which may hold a password.
    if not url.startswith(("https://", "http://")):
        raise ValueError("must start with https:// or http://; to start from files of your own, upload them")
    if "@" in origin_of(url):
        raise ValueError(f"must hold no login; {USE_A_SECRET}")
    if not _URL.fullmatch(url):
        raise ValueError(
            "must be a plain URL such as https://example.org/team/app.git, with no query, "
            "and with spaces and other special characters percent-encoded"
        )
    return url


def _ref(ref: str) -> str:
    # Windows PowerShell drops a double quote from a program's arguments.
    if ref.startswith(("-", "+")) or '"' in ref or not is_kept(f"refs/heads/{ref}"):
        raise ValueError("must be the name of a branch or a tag, or a commit's id")
    return ref


GitUrl = Annotated[str, Field(max_length=2000), AfterValidator(_url)]
GitRef = Annotated[str, Field(max_length=250), AfterValidator(_ref)]
