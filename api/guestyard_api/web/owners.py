"""Lets an admin name another owner, or all of them."""

from typing import Annotated

from fastapi import Depends, Query

from guestyard_api.web.auth import Owner
from guestyard_api.web.services import Services

MAX_OWNER_CHARACTERS = 1000


async def _named_owner(
    caller: Owner,
    owner: Annotated[
        str | None,
        Query(min_length=1, max_length=MAX_OWNER_CHARACTERS, description="Only an admin can name another."),
    ] = None,
) -> str | None:
    if owner not in (None, caller.owner):
        caller.require("admin")
    return owner


NamedOwner = Annotated[str | None, Depends(_named_owner)]


async def all_owners(services: Services) -> list[str]:
    """The keys are among them because projects outlast what Redis knows of their owners."""
    keys = (name for name, key in services.settings.keys.items() if not key.gateway)
    return sorted({*keys, *await services.store.owners.names()})
