"""The routes under /tools, and /mcp: three ways to make the same call."""

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from guestyard.common.tasks import background
from guestyard.store.rules import Rules
from guestyard.types.requests import ConfirmMode
from guestyard_api.chat_tool.call import Origin, ToolArguments, ToolCall
from guestyard_api.chat_tool.description import describe_tool
from guestyard_api.chat_tool.live import LiveCall, LiveRequest
from guestyard_api.web.auth import Owner
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.mcp_responses import MCP_WAIT_SECONDS, mcp_response
from guestyard_api.web.services import Provided

router = APIRouter(route_class=JsonRoute)


async def _origin(request: Request, services: Provided) -> Origin:
    return Origin.of(request, services)


CallOrigin = Annotated[Origin, Depends(_origin)]


@router.get("/tools/openapi.json")
async def tool_description(services: Provided) -> dict[str, Any]:
    return describe_tool(Rules.of(services.settings).images)


@router.post("/tools/vm_agent")
async def vm_agent(
    body: ToolArguments, request: Request, services: Provided, caller: Owner, origin: CallOrigin
) -> str:
    """Blocks, then answers with one string that a chat model can act on."""
    call = ToolCall(services, caller, origin, body)

    async def notice_a_drop() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        call.dropped.set()

    async with background(notice_a_drop()):
        return (await call.reply()).text


@router.post("/tools/vm_agent/live", response_class=EventSourceResponse)
async def vm_agent_live(
    body: LiveRequest, services: Provided, caller: Owner, origin: CallOrigin
) -> AsyncIterator[ServerSentEvent]:
    """The same call for the Open WebUI Tool file: what to show meanwhile, then a dialog or the string."""
    async with LiveCall(services, caller, origin, body).running() as updates:
        while update := await updates.get():
            yield ServerSentEvent(raw_data=json.dumps(update))


@router.post("/mcp", include_in_schema=False)
async def mcp(
    services: Provided,
    caller: Owner,
    origin: CallOrigin,
    wait: Annotated[float, Query(gt=0)] = MCP_WAIT_SECONDS,
    confirm: ConfirmMode | None = None,
) -> Response:
    origin = replace(origin, wait_seconds=min(wait, origin.wait_seconds))
    return await mcp_response("guestyard_api.chat_tool.mcp_server", services, caller, origin, confirm)
