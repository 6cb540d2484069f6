"""What a route needs, handed to it by FastAPI."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from guestyard.blobs import Blobs
from guestyard.saves.service import Saves
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.lines import LineSlots
from guestyard.types.jobs import Job
from guestyard_api.metrics.deployment import DeploymentMetrics
from guestyard_api.web.hub import Hub


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    hub: Hub
    blobs: Blobs
    saves: Saves
    metrics: DeploymentMetrics
    connections: LineSlots
    # The manual jobs that callers have lately been let into, by caller and id.
    entered: dict[tuple[str, str], Job] = field(default_factory=dict)
    # Each diff, bundle and source takes room on the disk while it is worked on.
    heavy_work: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    # Each starts a process.
    schema_checks: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    # Parsing holds the interpreter, so more than one at a time would starve the other requests.
    markdown: asyncio.Lock = field(default_factory=asyncio.Lock)


async def services_of(request: HTTPConnection) -> Services:
    services: Services = request.state.services
    return services


Provided = Annotated[Services, Depends(services_of)]
