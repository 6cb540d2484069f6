"""The route /mcp/guest. Its address says which image and project its guests have."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from guestyard.store.rules import Rules
from guestyard.types.requests import PROJECT_NAME, PROJECT_RULE, ShortText, matching
from guestyard_api.guest_mcp.guests import Guests
from guestyard_api.jobs.actions import image_named
from guestyard_api.web.auth import Owner, header_text
from guestyard_api.web.links import Linked
from guestyard_api.web.mcp_responses import MCP_WAIT_SECONDS, mcp_response
from guestyard_api.web.services import Provided

router = APIRouter()


@router.post("/mcp/guest", include_in_schema=False)
async def mcp_guest(
    request: Request,
    services: Provided,
    caller: Owner,
    links: Linked,
    image: ShortText | None = None,
    project: Annotated[str, matching(PROJECT_NAME, PROJECT_RULE)] | None = None,
    name: ShortText = "",
    wait: Annotated[float, Query(gt=0)] = MCP_WAIT_SECONDS,
) -> Response:
    rules = Rules.of(services.settings)
    conversation = name, header_text(request, "X-OpenWebUI-Chat-Id") or ""
    guests = Guests(services, caller, image_named(image, rules), project, conversation)
    wait = min(wait, services.settings.tool.wait_seconds)
    return await mcp_response("guestyard_api.guest_mcp.server", guests, rules, links, wait)
