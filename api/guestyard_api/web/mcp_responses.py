"""Hands a request over to an MCP server, without importing the SDK before it is needed."""

import asyncio
from importlib import import_module

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

# Clients on the TypeScript SDK give up after 60 s, with or without progress.
MCP_WAIT_SECONDS = 50


class _McpResponse(Response):
    """Leaves the whole exchange to the SDK."""

    def __init__(self, serve: ASGIApp) -> None:
        super().__init__()
        self._serve = serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._serve(scope, receive, send)


async def mcp_response(module_name: str, *arguments: object) -> Response:
    """The module's `Exchange`, made with these arguments, is an ASGI application."""
    # The SDK takes a second to import, so it is loaded at first use, and off the event loop.
    module = await asyncio.to_thread(import_module, module_name)
    return _McpResponse(module.Exchange(*arguments))
