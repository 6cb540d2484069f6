"""HTTP clients for long calls."""

import ssl
from functools import cache
from typing import Any

import httpx

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
# Unbounded, httpcore's upkeep of its pool takes the square of the idle connections at every request.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=64)


@cache
def usual_trust() -> ssl.SSLContext:
    """Reading the certificates takes as long as a short job."""
    return httpx.create_ssl_context()


def open_http(**options: Any) -> httpx.AsyncClient:
    """Any number of calls may be open at once. A proxy from the environment is not used for this host."""
    direct = dict.fromkeys(f"all://{host}" for host in LOOPBACK_HOSTS)
    return httpx.AsyncClient(limits=_LIMITS, mounts=direct, **{"verify": usual_trust(), **options})
