"""The pool's status, and health."""

from fastapi import APIRouter

from guestyard.errors import SetupError
from guestyard.guests import PoolStatus
from guestyard_api.auth import Owner
from guestyard_api.services import Provided

router = APIRouter()


@router.get("/v1/pool")
async def get_pool(services: Provided, caller: Owner) -> PoolStatus:
    """Instances, caps, guests and workers. Only an admin sees the ids of other owners' jobs."""
    return await services.store.guests.status(caller.only_owner)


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
