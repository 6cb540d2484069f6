"""The signed links that a request is given."""

from typing import Annotated

from fastapi import Depends, Request

from guestyard.links import Links
from guestyard_api.web.services import Provided


async def _links(services: Provided, request: Request) -> Links:
    return Links(services.settings, services.store, str(request.base_url))


Linked = Annotated[Links, Depends(_links)]
