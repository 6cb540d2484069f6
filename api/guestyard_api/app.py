"""Assembles the API's application, and the one for `api.metrics_port`."""

from importlib.metadata import version
from types import ModuleType

from fastapi import Depends, FastAPI

from guestyard_api import (
    agent_routes,
    file_routes,
    job_routes,
    metrics_routes,
    pool_routes,
    project_routes,
    screenshot_routes,
    steering_routes,
    system_routes,
    upload_routes,
    viewing,
)
from guestyard_api.console import profile_routes
from guestyard_api.console.pages import install_console
from guestyard_api.http_metrics import HttpMetrics
from guestyard_api.problems import DESCRIBED, install_handlers
from guestyard_api.queries import refuse_unknown_parameters
from guestyard_api.services import Services
from guestyard_api.tool import chat_routes, tool_routes
from guestyard_api.unread_bodies import DiscardUnreadBody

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
