"""Builds the paths and the parameters of requests."""

from typing import Any
from urllib.parse import quote, urlencode

from guestyard.types.errors import ApiError


def segment(name: str) -> str:
    # These would make the path that of another route.
    if not name.strip(" ."):
        raise ApiError(404, f"Nothing has the name or id {name!r}.")
    return quote(name.strip(), safe="", errors="replace")


def job_path(job_id: str, rest: str = "") -> str:
    return f"/v1/jobs/{segment(job_id)}{rest}"


def agent_path(name: str) -> str:
    return f"/v1/agents/{segment(name)}"


def project_path(name: str, rest: str, owner: str | None) -> str:
    query = "" if owner is None else "?" + urlencode({"owner": owner}, errors="replace")
    return f"/v1/projects/{segment(name)}{rest}{query}"


def present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
