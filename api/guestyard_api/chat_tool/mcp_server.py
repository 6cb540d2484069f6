"""The tool over MCP."""

from dataclasses import dataclass, replace
from typing import Literal

from mcp import MCPError, types
from mcp.server import Server
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope, Send

from guestyard.store.rules import Rules
from guestyard.types.errors import StoreUnavailableError
from guestyard.types.jobs import Job
from guestyard.types.requests import ConfirmMode, explain
from guestyard_api.chat_tool import description, strings
from guestyard_api.chat_tool.call import Origin, ToolArguments, ToolCall
from guestyard_api.chat_tool.dialogs import Dialog, Response
from guestyard_api.web.auth import Caller
from guestyard_api.web.mcp_transport import VERSION, Context, serve
from guestyard_api.web.services import Services

# The SDKs' clients fail a call at its eleventh form. Past this, the model relays the question.
MAX_FORMS = 9

_FORM = "question"
_ACTIONS: dict[str, Literal["accept", "decline", "dismiss"]] = {
    "accept": "accept",
    "decline": "decline",
    "cancel": "dismiss",
}


class _Asked(BaseModel):
    """The request state. It needs no seal: its ids are checked against the caller's key like any others."""

    session_id: str
    question_id: str
    forms: int


@dataclass(frozen=True)
class Exchange:
    """One HTTP request, as an ASGI application."""

    services: Services
    caller: Caller
    origin: Origin
    confirm: ConfirmMode | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server("Guestyard", version=VERSION, on_list_tools=self._list, on_call_tool=self._call)
        await serve(server, self.services.settings, scope, receive, send)

    async def _list(self, _context: Context, _params: object) -> types.ListToolsResult:
        tool = types.Tool(
            name=description.NAME,
            title=description.SUMMARY,
            description=description.DESCRIPTION,
            input_schema=description.arguments_schema(Rules.of(self.services.settings).images),
        )
        return types.ListToolsResult(tools=[tool])

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name != description.NAME:
            raise MCPError(types.INVALID_PARAMS, f"The only tool is {description.NAME}.")
        try:
            arguments = ToolArguments.model_validate(params.arguments or {})
            asked = _Asked.model_validate_json(params.request_state) if params.request_state else None
            response = _response(asked, params) if asked else None
        except ValidationError as error:
            return _text(strings.cannot(": ".join(filter(None, explain(error.errors()[0]))) + "."))
        try:
            reply = await ToolCall(
                self.services, self.caller, self._origin(context), arguments, response
            ).reply()
        except StoreUnavailableError:
            return _text(strings.UNAVAILABLE)
        forms = asked.forms if asked else 0
        return _form(reply.dialog, forms + 1) if reply.dialog and forms < MAX_FORMS else _text(reply.text)

    def _origin(self, context: Context) -> Origin:
        lines: list[str] = []

        async def send_progress(job: Job) -> None:
            if [line := strings.status(job)] != lines[-1:]:
                lines.append(line)
                await context.session.report_progress(len(lines), message=line)

        forms = _shows_forms(context.session.client_capabilities)
        confirm = self.confirm or ("required" if forms else self.origin.confirm)
        return replace(self.origin, confirm=confirm, shows_dialogs=forms, on_change=send_progress)


def _shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    """Before 2026-07-28 a client declares this once, in a handshake that a stateless server cannot recall."""
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def _text(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=strings.is_error(text))


def _form(dialog: Dialog, forms: int) -> types.InputRequiredResult:
    field = {"type": "string", "title": dialog.label} | (
        {"default": dialog.prefilled} if dialog.prefilled else {}
    )
    schema = {
        "type": "object",
        "properties": {"text": field},
        "required": [] if dialog.prefilled else ["text"],
    }
    form = types.ElicitRequestFormParams(message=dialog.as_text(), requested_schema=schema)
    asked = _Asked(session_id=dialog.session_id, question_id=dialog.question_id, forms=forms)
    return types.InputRequiredResult(
        input_requests={_FORM: types.ElicitRequest(params=form)}, request_state=asked.model_dump_json()
    )


def _response(asked: _Asked, params: types.CallToolRequestParams) -> Response:
    result = (params.input_responses or {}).get(_FORM)
    if not isinstance(result, types.ElicitResult):
        result = types.ElicitResult(action="cancel")
    fields = {"action": _ACTIONS[result.action], "text": (result.content or {}).get("text")}
    return Response.model_validate(asked.model_dump(exclude={"forms"}) | fields)
