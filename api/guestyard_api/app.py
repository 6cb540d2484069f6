"""Assembles the application."""

from importlib.metadata import version

from fastapi import FastAPI

from guestyard_api import (
    agent_routes,
    file_routes,
    job_routes,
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
from guestyard_api.services import Services
from guestyard_api.tool import chat_routes, tool_routes


def create_app(services: Services) -> FastAPI:
    # No docs pages, because they load from a CDN.
    app = FastAPI(
        title="Guestyard",
        version=version("guestyard"),
        docs_url=None,
        redoc_url=None,
        responses=DESCRIBED,
    )
    app.state.services = services
    install_handlers(app)
    app.add_middleware(HttpMetrics)
    for module in (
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
    ):
        app.include_router(module.router)
    install_console(app)
    return app
