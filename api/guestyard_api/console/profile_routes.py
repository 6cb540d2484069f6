"""Who the caller is, and what they may choose for a job."""

from fastapi import APIRouter
from pydantic import BaseModel

from guestyard.types.requests import ConfirmMode
from guestyard_api.jobs.actions import DEFAULT_IMAGE, DEFAULT_MODEL
from guestyard_api.web.auth import Owner, agents_in
from guestyard_api.web.services import Provided

router = APIRouter()


class Profile(BaseModel):
    owner: str
    admin: bool
    confirm: ConfirmMode
    images: list[str]
    # Those of the images that have a screen.
    desktops: list[str]
    models: list[str]
    upload_mb: int
    writes_agents: bool
    # The saved agents that the key has a scope to run.
    runs_agents: list[str]


@router.get("/v1/me")
async def get_profile(services: Provided, caller: Owner) -> Profile:
    """`confirm` is the least that this key's jobs get. The default image and model come first."""
    rules = await services.store.rules()
    return Profile(
        owner=caller.owner,
        admin=caller.only_owner is None,
        confirm=caller.key.confirm,
        images=sorted(rules.images, key=lambda name: name != DEFAULT_IMAGE),
        desktops=sorted(filter(rules.has_desktop, rules.images)),
        models=sorted(rules.models, key=lambda name: name != DEFAULT_MODEL),
        upload_mb=services.settings.files.upload_mb,
        writes_agents=caller.has("agents:write"),
        runs_agents=sorted(agents_in(caller.key.scopes)),
    )
