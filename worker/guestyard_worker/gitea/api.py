"""Calls Gitea's API. No error from here holds the token."""

import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx

from guestyard.common.http import open_http
from guestyard.settings.gitea import GiteaSettings
from guestyard.types.errors import GuestyardError
from guestyard.types.text import one_line

# A repository can take a busy Gitea many seconds to make, and a large upload as long to store.
TIMEOUT = httpx.Timeout(120, connect=5)


class GiteaError(GuestyardError):
    """Gitea was not reached, or refused. `status` is None for the first."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, settings: GiteaSettings, http: httpx.AsyncClient) -> None:
        self.settings = settings
        self._http = http

    async def call(self, method: str, path: str, *, absent: Collection[int] = (), **request: Any) -> Any:
        """The reply's JSON, True if it has no body, or None for a status in `absent`."""
        try:
            response = await self._http.request(method, f"{self.settings.url}/api/v1{path}", **request)
        except httpx.HTTPError as error:
            raise GiteaError(f"Gitea was not reached: {self.quote(str(error)) or 'it timed out'}.") from None
        status = response.status_code
        if status in absent:
            return None
        if not response.is_success:
            raise GiteaError(f"Gitea answered {status}: {self.quote(_complaint(response))}.", status)
        try:
            return response.json() if response.content else True
        except ValueError:
            raise GiteaError("The server at gitea.url does not answer as Gitea does.", status) from None

    def quote(self, text: str) -> str:
        """Gitea's or git's words, fit for a note. Some versions repeat a token that they refuse."""
        return one_line(text.replace(self.settings.token.get_secret_value(), "[token]"), 300).rstrip(".")


def _complaint(response: httpx.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(response.json()["message"] or response.reason_phrase)
    return response.reason_phrase


@asynccontextmanager
async def open_api(settings: GiteaSettings) -> AsyncIterator[Api]:
    try:
        trust = ssl.create_default_context(cafile=settings.ca_file) if settings.is_tls else False
    except OSError as error:
        raise GiteaError(f"gitea.ca_file cannot be used: {error.strerror}.") from None
    headers = {"Authorization": f"token {settings.token.get_secret_value()}"}
    async with open_http(headers=headers, verify=trust, timeout=TIMEOUT) as http:
        yield Api(settings, http)
