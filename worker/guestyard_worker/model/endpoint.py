"""A model server's address and credentials, kept apart so that no error or log line repeats a secret."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from guestyard.settings import ModelSettings
from guestyard.types.text import one_line, storable

# A shorter secret is hidden only as a whole word, or a user named "me" would garble every "message".
SHORT_SECRET = 8


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        parts = urlsplit(settings.base_url)
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        basic = _basic_token(parts)
        # The login travels as a header, because HTTP libraries put the URL in their logs and errors.
        self._parts = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self.address = self._parts._replace(query="").geturl()
        self.host = parts.hostname or ""
        authorization = f"Basic {basic}" if basic else f"Bearer {key}" if key else None
        given = {name.lower(): value.get_secret_value() for name, value in settings.headers.items()}
        self.headers = ({"authorization": authorization} if authorization else {}) | given
        login = [basic, basic.rstrip("="), unquote(parts.username or ""), unquote(parts.password or "")]
        login += [parts.username or "", parts.password or ""]
        keys = [key, *(value for _, value in parse_qsl(parts.query))]
        # A server may repeat the token of "Bearer TOKEN" alone.
        keys += [secret for value in given.values() for secret in (value, value.partition(" ")[2])]
        self._labels = {
            spelling: label
            for label, secrets in (("[login]", login), ("[key]", keys))
            for secret in filter(None, secrets)
            for spelling in _spellings(secret)
        }
        self._secrets = re.compile("|".join(map(_pattern, sorted(self._labels, key=len, reverse=True))))

    def url(self, path: str) -> str:
        """Of a route of the OpenAI-compatible API. The query stays, as Azure needs its `api-version`."""
        return self._parts._replace(path=self._parts.path + path).geturl()

    def native_url(self, path: str) -> str:
        """Of one of the server's own routes, which lie beside /v1."""
        return self._parts._replace(path=self._parts.path.removesuffix("/v1") + path).geturl()

    def quote(self, text: str) -> str:
        """A server's words without our credentials, which servers repeat in their errors."""
        if self._labels:
            text = self._secrets.sub(lambda found: self._labels[found[0]], text)
        return one_line(storable(text), 500)


def _basic_token(parts: SplitResult) -> str:
    if not (parts.username or parts.password):
        return ""
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return base64.b64encode(login.encode()).decode()


def _spellings(secret: str) -> Iterator[str]:
    """As it is, and as a URL or JSON would escape it."""
    in_json = json.dumps(secret)[1:-1]
    yield from (secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/"))
    yield json.dumps(secret, ensure_ascii=False)[1:-1]


def _pattern(secret: str) -> str:
    escaped = re.escape(secret)
    return escaped if len(secret) >= SHORT_SECRET else rf"(?<![^\W_]){escaped}(?![^\W_])"
