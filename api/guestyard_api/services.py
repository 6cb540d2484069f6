"""What a route needs, handed to it by FastAPI."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from guestyard.blobs import Blobs
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard_api.deployment_metrics import DeploymentMetrics
from guestyard_api.hub import Hub


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    hub: Hub
    blobs: Blobs
    metrics: DeploymentMetrics


async def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Provided = Annotated[Services, Depends(services_of)]
