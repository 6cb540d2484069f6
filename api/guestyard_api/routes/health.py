"""Health checks."""

from fastapi import APIRouter

from guestyard.types.errors import SetupError
from guestyard_api.web.services import Provided

router = APIRouter()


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
