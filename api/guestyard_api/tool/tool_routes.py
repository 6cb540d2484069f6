"""The routes under /tools."""

from typing import Any

from fastapi import APIRouter, Request

from guestyard.rules import Rules
from guestyard_api.auth import Owner, header_text
from guestyard_api.bodies import JsonRoute
from guestyard_api.services import Provided
from guestyard_api.tool.call import ToolArguments, ToolCall
from guestyard_api.tool.description import describe_tool

router = APIRouter(prefix="/tools", route_class=JsonRoute)


@router.get("/openapi.json")
async def tool_description(services: Provided) -> dict[str, Any]:
    return describe_tool(Rules.of(services.settings).images)


@router.post("/vm_agent")
async def vm_agent(body: ToolArguments, request: Request, services: Provided, caller: Owner) -> str:
    """Blocks, then answers with one string that a chat model can act on."""

    async def disconnected() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    chat_id = header_text(request, "X-OpenWebUI-Chat-Id")
    message_id = header_text(request, "X-OpenWebUI-Message-Id")
    return await ToolCall(services, caller, body, chat_id, message_id, disconnected).reply()
