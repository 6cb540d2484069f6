"""What each owner has used, and the removal of all of an owner's data."""

from typing import Annotated

import structlog
from fastapi import APIRouter, Path, Query

from guestyard.saves.sizes import bytes_of_owner
from guestyard.types.owners import Forgotten, OwnerUsage, UsageReport
from guestyard_api.jobs.removal import forget_owner
from guestyard_api.web.auth import Identified, Owner
from guestyard_api.web.owners import MAX_OWNER_CHARACTERS, NamedOwner, all_owners
from guestyard_api.web.services import Provided

log = structlog.get_logger()

router = APIRouter(prefix="/v1")


@router.get("/usage")
async def get_usage(
    services: Provided,
    caller: Owner,
    owner: NamedOwner,
    storage: Annotated[
        bool, Query(description="False leaves out the storage, which is slow to add up.")
    ] = True,
) -> UsageReport:
    """The caller's own. An admin gets that of `owner`, or else of everyone who has used anything."""
    one = owner or caller.only_owner
    found = await services.store.owners.usage([one] if one else await all_owners(services))
    for each in found if storage else ():
        each.storage_bytes = await bytes_of_owner(services.saves.stores, services.store, each.owner)
    return UsageReport(owners=[each for each in found if one or _has_used_anything(each)])


def _has_used_anything(usage: OwnerUsage) -> bool:
    return bool(usage.jobs or usage.storage_bytes)


@router.delete("/owners/{owner:path}")
async def delete_owner(
    owner: Annotated[str, Path(min_length=1, max_length=MAX_OWNER_CHARACTERS)],
    services: Provided,
    caller: Identified,
) -> Forgotten:
    """An admin cancels the owner's jobs and removes all of their data, for good. Safe to repeat."""
    caller.require("admin")
    done = await forget_owner(services, owner)
    log.warning("owner_forgotten", key=caller.key_name, **done.model_dump(exclude={"owner"}))
    return done
