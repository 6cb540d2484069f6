"""Reads `redis_url` and `redis_ca_file`. The URL may hold passwords, so no message repeats it."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from guestyard.common.text_files import read_saved
from guestyard.settings.fields import check_url
from guestyard.types.errors import SetupError

SENTINEL_PORT = 26379

Address = tuple[str, int]

_SENTINEL_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)"
    r"/(?P<service>[^/?#@]+)(?:/(?P<db>[0-9]*))?(?:\?(?P<query>[^#]*))?"
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----", re.ASCII)
_SENTINEL_LOGIN = {"sentinel_username": "username", "sentinel_password": "password"}
_FORM = (
    "must look like redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE[/DB], "
    "with a password's special characters percent-encoded"
)


@dataclass(frozen=True)
class SentinelUrl:
    sentinels: list[Address]
    service: str
    sentinel_login: dict[str, str] = field(repr=False)
    # A plain URL with the primary's login, database and options, and no host.
    primary: str = field(repr=False)


def check_redis_url(url: str) -> None:
    if not parse_sentinel_url(url):
        check_url(url, "redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")


def uses_tls(url: str) -> bool:
    return url.lower().startswith("rediss")


def read_certificates(path: Path) -> str:
    try:
        found = "\n".join(_CERTIFICATE.findall(read_saved(path)))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except SetupError as error:
        raise SetupError(f"redis_ca_file: {error}") from None
    except (ssl.SSLError, ValueError):
        raise SetupError(f"redis_ca_file: {path} holds no PEM certificate.") from None
    return found


def parse_sentinel_url(url: str) -> SentinelUrl | None:
    """None for a URL of another kind."""
    if not url.lstrip().lower().startswith(("redis+sentinel:", "rediss+sentinel:")):
        return None
    if not (parts := _SENTINEL_URL.fullmatch(url)):
        raise ValueError(_FORM)
    login, options = {}, []
    for option in (parts["query"] or "").split("&"):
        name, _, value = option.partition("=")
        if name in _SENTINEL_LOGIN:
            login[_SENTINEL_LOGIN[name]] = unquote(value)
        else:
            options.append(option)
    return SentinelUrl(
        sentinels=[_address(host.strip()) for host in parts["hosts"].split(",")],
        service=unquote(parts["service"]),
        sentinel_login=login,
        primary=f"{parts['scheme']}://{parts['login'] or ''}/{parts['db'] or 0}?{'&'.join(options)}",
    )


def _address(text: str) -> Address:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname:
            return parts.hostname, parts.port or SENTINEL_PORT
    except ValueError:
        pass
    raise ValueError(_FORM)
