"""Health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import generate_latest

from guestyard.errors import SetupError
from guestyard.metrics import CONTENT_TYPE
from guestyard_api.services import Provided

router = APIRouter()


@router.get("/metrics", response_class=Response)
async def metrics(services: Provided) -> Response:
    return Response(generate_latest() + await services.metrics.scrape(), media_type=CONTENT_TYPE)


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def ready(services: Provided) -> dict[str, str]:
    """503 while Redis is away, or this process is stopping."""
    if services.hub.closing:
        raise SetupError("This process is stopping.")
    await services.store.rules()
    return {"status": "ok"}
