"""The MCP server of /mcp/guest. All that it remembers is in the manual jobs that it starts."""

from dataclasses import dataclass

from mcp import MCPError, types
from mcp.server import Server
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from guestyard.links import Links
from guestyard.store.rules import Rules
from guestyard.types.errors import GuestyardError, InvalidRequestError, StoreUnavailableError
from guestyard.types.requests import explain
from guestyard_api.guest_mcp.call import GuestCall
from guestyard_api.guest_mcp.guests import Guests
from guestyard_api.guest_mcp.tools import AGENT_TOOL_NAMES, GUEST_ID, OWN_TOOLS, offered
from guestyard_api.web.mcp_transport import VERSION, Context, serve

_INSTRUCTIONS = (
    "These tools work on a disposable {system} machine, and not on the user's computer. Commands start in "
    "its project folder, which is all that is saved. Call end_guest when the work is done."
)


@dataclass(frozen=True)
class Exchange:
    """One HTTP request, as an ASGI application."""

    guests: Guests
    rules: Rules
    links: Links
    wait_seconds: float

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server(
            "Guestyard guest",
            version=VERSION,
            instructions=_INSTRUCTIONS.format(system=self.rules.images[self.guests.image].capitalize()),
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        await serve(server, self.guests.services.settings, scope, receive, send)

    async def _list(self, _context: Context, _params: object) -> types.ListToolsResult:
        image, by_id = self.guests.image, not self.guests.is_named
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters,
                annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
            )
            for tool in offered(self.rules.images[image], screen=self.rules.has_desktop(image), by_id=by_id)
        ]
        return types.ListToolsResult(tools=tools)

    async def _call(self, _context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in AGENT_TOOL_NAMES and params.name not in OWN_TOOLS:
            raise MCPError(types.INVALID_PARAMS, "There is no such tool. List the tools again.")
        arguments = dict(params.arguments or {})
        guest_id = str(arguments.pop(GUEST_ID, None) or "").strip() or None
        call = GuestCall(self.guests, self.links, self.wait_seconds, guest_id)
        try:
            return await call.result(params.name, arguments)
        except ValidationError as error:
            why = ": ".join(filter(None, explain(error.errors()[0], "argument")))
        except InvalidRequestError as error:
            why = f"{error.field}: {error}"
        except StoreUnavailableError:
            why = "The service is not available. Try again in a minute."
        except GuestyardError as error:
            why = str(error)
        return call.say(f"Error: {why}", is_error=True)
