"""Assembles the API's application, and the one for `api.metrics_port`."""

from importlib.metadata import version
from types import ModuleType

from fastapi import Depends, FastAPI

from guestyard_api.chat_tool import chat_routes, tool_routes
from guestyard_api.console import profile_routes
from guestyard_api.console.pages import install_console
from guestyard_api.metrics.requests import HttpMetrics
from guestyard_api.routes import agents as agent_routes
from guestyard_api.routes import files as file_routes
from guestyard_api.routes import health as system_routes
from guestyard_api.routes import jobs as job_routes
from guestyard_api.routes import metrics as metrics_routes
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
    agent_routes,
    job_routes,
    steering_routes,
    pool_routes,
    screenshot_routes,
    system_routes,
    upload_routes,
    file_routes,
    project_routes,
    viewing,
    profile_routes,
    tool_routes,
    chat_routes,
)


def create_app(services: Services) -> FastAPI:
    # No docs pages, because they load from a CDN.
    app = FastAPI(
        title="Guestyard",
        version=version("guestyard"),
        docs_url=None,
        redoc_url=None,
        responses=DESCRIBED,
    )
    _install(app, services, *_ROUTES, *([] if services.settings.api.metrics_port else [metrics_routes]))
    install_console(app)
    return app


def create_metrics_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)
    _install(app, services, metrics_routes)
    return app


def _install(app: FastAPI, services: Services, *modules: ModuleType) -> None:
    app.state.services = services
    app.add_middleware(DiscardUnreadBody)
    install_handlers(app)
    app.add_middleware(HttpMetrics)
    for module in modules:
        app.include_router(module.router, dependencies=[Depends(refuse_unknown_parameters)])
