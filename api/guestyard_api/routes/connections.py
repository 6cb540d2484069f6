"""The WebSockets to a job's guest: a terminal, a port and the screen. See docs/reference/looking-in.md."""

from typing import Annotated, NoReturn

from fastapi import APIRouter, HTTPException, Path, WebSocket
from pydantic import BaseModel, ValidationError
from starlette.routing import WebSocketRoute

from guestyard.store.lines import Wish
from guestyard.types.connections import (
    DEFAULT_TERM,
    PROTOCOL,
    Cells,
    PortTarget,
    ScreenTarget,
    Term,
    TerminalTarget,
)
from guestyard.types.errors import InvalidRequestError
from guestyard.types.requests import explain
from guestyard_api.jobs.connections import connect
from guestyard_api.web.entering import JobToEnter, job_to_enter
from guestyard_api.web.services import Services, services_of
from guestyard_api.web.sockets import CallerSide, caller_of

_TERMINAL, _PORT, _SCREEN = (f"/v1/jobs/{{job_id}}/{end}" for end in ("terminal", "ports/{port}", "screen"))

router = APIRouter(responses={426: {"description": "This key may connect, with a WebSocket."}})


def _ask_for_upgrade(job: JobToEnter) -> NoReturn:
    if job.has_ended:
        raise HTTPException(409, "The job is over, so it has no guest to enter.")
    detail = "This route takes a WebSocket. If you asked for one, a proxy has dropped the Upgrade header."
    raise HTTPException(426, detail, {"Upgrade": "websocket"})


@router.get(_TERMINAL, status_code=101)
async def open_terminal(
    job: JobToEnter, rows: Cells = 24, columns: Cells = 80, term: Term = DEFAULT_TERM
) -> None:
    """A WebSocket to a shell on a terminal in the job's guest."""
    _ask_for_upgrade(job)


@router.get(_PORT, status_code=101)
async def open_port(job: JobToEnter, port: Annotated[int, Path(ge=1, le=65535)]) -> None:
    """A WebSocket that carries one TCP connection to a port on the guest's loopback."""
    _ask_for_upgrade(job)


@router.get(_SCREEN, status_code=101)
async def open_screen(job: JobToEnter) -> None:
    """A WebSocket that carries a VNC session with the guest's screen, which asks for no password."""
    _ask_for_upgrade(job)


def _target(socket: WebSocket, kind: type[BaseModel]) -> BaseModel:
    in_path = {name: value for name, value in socket.path_params.items() if name != "job_id"}
    known = sorted(kind.model_fields.keys() - {"kind", *in_path})
    for name in socket.query_params.keys() - known:
        takes = ", ".join(known) or "none"
        raise InvalidRequestError(name, f"there is no such query parameter; this route takes {takes}")
    try:
        return kind.model_validate({**socket.query_params, **in_path})
    except ValidationError as error:
        raise InvalidRequestError(*explain(error.errors()[0])) from None


def _route(path: str, kind: type[BaseModel]) -> WebSocketRoute:
    async def serve(socket: WebSocket) -> None:
        services: Services = await services_of(socket)
        caller = await caller_of(socket, services.settings)
        wish = Wish.model_validate({"target": _target(socket, kind), "by": caller.owner})
        job = await job_to_enter(services, caller, socket.path_params["job_id"])
        await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
        side = CallerSide(socket, services.settings.connections.idle_seconds)
        await side.close(await connect(services, job, wish, side))

    return WebSocketRoute(path, serve)


SOCKETS = [_route(_TERMINAL, TerminalTarget), _route(_PORT, PortTarget), _route(_SCREEN, ScreenTarget)]
