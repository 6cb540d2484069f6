"""Answers one MCP request. Nothing outlives it, so any replica can serve the next."""

from importlib.metadata import version
from typing import Any

import httpx
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from guestyard.settings import Settings
from guestyard_api.web.bodies import MAX_BODY_BYTES

VERSION = version("guestyard")
_LOOPBACK_ORIGINS = [
    f"http://{host}{port}" for host in ("localhost", "127.0.0.1", "[::1]") for port in ("", ":*")
]

Context = ServerRequestContext[Any, Any]


async def serve(server: Server[Any], settings: Settings, scope: Scope, receive: Receive, send: Send) -> None:
    # Host is not checked, because proxies and other containers reach the API under any name.
    security = TransportSecuritySettings(validate_host=False, allowed_origins=_allowed_origins(settings))
    manager = StreamableHTTPSessionManager(
        server, stateless=True, security_settings=security, max_request_body_size=MAX_BODY_BYTES
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


def _allowed_origins(settings: Settings) -> list[str]:
    """The request's Host is not among them, because after DNS rebinding it is the foreign page's own."""
    allowed = [*_LOOPBACK_ORIGINS, *settings.api.mcp_origins]
    if settings.public_url:
        url = httpx.URL(settings.public_url)
        allowed.append(f"{url.scheme}://{url.netloc.decode()}")
    return allowed
