"""The routes under /v1/pool: its status, and an admin's levers."""

from typing import Annotated, Self

import structlog
from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, model_validator

from guestyard.types.guests import PoolStatus
from guestyard.types.requests import Body, ShortText, Text, matching
from guestyard_api.web.auth import Identified, Owner
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.services import Provided

log = structlog.get_logger()

router = APIRouter(prefix="/v1/pool", route_class=JsonRoute)

_UNAVAILABLE = "This instance is not available. An admin can see why."


async def _admin(caller: Identified, request: Request) -> None:
    caller.require("admin")
    log.warning("lever_pulled", key=caller.key_name, path=request.url.path)


ADMIN = [Depends(_admin)]


class Whose(Body):
    owner: Text | None = None
    instance: ShortText | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.owner is None) == (self.instance is None):
            raise ValueError("send exactly one of owner and instance")
        return self


class Purge(Body):
    deployment: Annotated[str, matching(r"[0-9a-f]{8}", "must be one of the instance's foreign_deployments")]


class Cancelled(BaseModel):
    cancelled: int


@router.get("")
async def get_pool(services: Provided, caller: Owner) -> PoolStatus:
    """Instances, caps, guests and workers. Only an admin sees which other owners and jobs hold guests.

    Likewise only an admin sees the cause of an instance's `problem`.
    """
    pool = await services.store.guests.status(caller.only_owner)
    if not caller.has("admin"):
        # A provider's own words name the operator's hosts, paths and accounts.
        for instance in pool.instances:
            instance.problem = instance.problem and _UNAVAILABLE
    return pool


@router.post("/pause", dependencies=ADMIN)
async def pause(services: Provided) -> PoolStatus:
    """Admit no job. Jobs still queue, and those with a slot go on."""
    await services.store.levers.pause()
    return await services.store.guests.status()


@router.post("/resume", dependencies=ADMIN)
async def resume(services: Provided) -> PoolStatus:
    await services.store.levers.resume()
    return await services.store.guests.status()


@router.post("/cancel", dependencies=ADMIN)
async def cancel_jobs(body: Whose, services: Provided) -> Cancelled:
    """Cancel every live job of an owner, or every job with a guest at an instance."""
    return Cancelled(cancelled=await services.store.levers.cancel(owner=body.owner, instance=body.instance))


@router.post("/instances/{instance}/drain", dependencies=ADMIN)
async def drain_instance(instance: str, services: Provided) -> PoolStatus:
    """Place no job there, and destroy its warm guests. Its jobs go on."""
    await services.store.levers.drain(instance)
    return await services.store.guests.status()


@router.post("/instances/{instance}/resume", dependencies=ADMIN)
async def resume_instance(instance: str, services: Provided) -> PoolStatus:
    await services.store.levers.resume(instance)
    return await services.store.guests.status()


@router.post("/instances/{instance}/purge", dependencies=ADMIN, status_code=202)
async def purge_instance(instance: str, body: Purge, services: Provided) -> PoolStatus:
    """Have the workers destroy another deployment's guests there."""
    await services.store.levers.purge(instance, body.deployment)
    return await services.store.guests.status()


@router.post("/guests/{guest_id}/release", dependencies=ADMIN)
async def release_slot(guest_id: str, services: Provided) -> PoolStatus:
    """Free the slot of a guest whose stop cannot be confirmed."""
    await services.store.levers.free_slot(guest_id)
    return await services.store.guests.status()
