"""Assembles the API's application, and the one for `api.metrics_port`."""

from functools import cache
from importlib.metadata import version
from types import ModuleType

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from guestyard_api.chat_tool import chat_routes, tool_routes
from guestyard_api.console import profile_routes, report_routes
from guestyard_api.console.pages import install_console
from guestyard_api.guest_mcp import routes as guest_mcp_routes
from guestyard_api.metrics.requests import HttpMetrics
from guestyard_api.routes import agents as agent_routes
from guestyard_api.routes import calls as call_routes
from guestyard_api.routes import connections as connection_routes
from guestyard_api.routes import files as file_routes
from guestyard_api.routes import health as system_routes
from guestyard_api.routes import job_list as job_list_routes
from guestyard_api.routes import jobs as job_routes
from guestyard_api.routes import metrics as metrics_routes
from guestyard_api.routes import owners as owner_routes
from guestyard_api.routes import pool as pool_routes
from guestyard_api.routes import projects as project_routes
from guestyard_api.routes import screenshots as screenshot_routes
from guestyard_api.routes import steering as steering_routes
from guestyard_api.routes import uploads as upload_routes
from guestyard_api.web import viewing
from guestyard_api.web.problems import DESCRIBED, install_handlers
from guestyard_api.web.queries import refuse_unknown_parameters
from guestyard_api.web.services import Services
from guestyard_api.web.unread_bodies import DiscardUnreadBody

_ROUTES = (
    # First, because routes are tried in order, and a call is the one request that must be quick.
    call_routes,
    agent_routes,
    job_routes,
    job_list_routes,
    steering_routes,
    connection_routes,
    pool_routes,
    owner_routes,
    screenshot_routes,
    system_routes,
    upload_routes,
    file_routes,
    project_routes,
    viewing,
    profile_routes,
    report_routes,
    tool_routes,
    chat_routes,
    guest_mcp_routes,
)


def create_app(services: Services) -> ASGIApp:
    return _with_services(services, _api(with_metrics=not services.settings.api.metrics_port))


def create_metrics_app(services: Services) -> ASGIApp:
    return _with_services(services, _metrics())


def _with_services(services: Services, app: FastAPI) -> ASGIApp:
    """The services come with each request, so a process builds an application, which is slow, only once."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope.setdefault("state", {})["services"] = services
        await app(scope, receive, send)

    return serve


@cache
def _api(with_metrics: bool) -> FastAPI:
    # No docs pages, because they load from a CDN.
    app = FastAPI(
        title="Guestyard",
        version=version("guestyard"),
        docs_url=None,
        redoc_url=None,
        responses=DESCRIBED,
    )
    _install(app, *_ROUTES, *([metrics_routes] if with_metrics else []))
    app.router.routes.extend(connection_routes.SOCKETS)
    install_console(app)
    return app


@cache
def _metrics() -> FastAPI:
    app = FastAPI(openapi_url=None)
    _install(app, metrics_routes)
    return app


def _install(app: FastAPI, *modules: ModuleType) -> None:
    app.add_middleware(DiscardUnreadBody)
    install_handlers(app)
    app.add_middleware(HttpMetrics)
    for module in modules:
        app.include_router(module.router, dependencies=[Depends(refuse_unknown_parameters)])
