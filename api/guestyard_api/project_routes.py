"""An owner's projects."""

from typing import Annotated

from fastapi import APIRouter, Path

from guestyard.errors import ConflictError, NotFoundError
from guestyard.files import Project, ProjectList
from guestyard.jobs import ProjectRef
from guestyard.projects import Projects
from guestyard.requests import PROJECT_NAME
from guestyard_api.auth import Owner
from guestyard_api.services import Provided

router = APIRouter(prefix="/v1/projects")


@router.get("")
async def list_projects(services: Provided, caller: Owner) -> ProjectList:
    projects = Projects(services.store.backend, services.blobs)
    names = await projects.names(caller.owner)
    heads = {name: await projects.head(ProjectRef(owner=caller.owner, name=name)) for name in names}
    return ProjectList(
        projects=[Project(name=name, commit=head.commit) for name, head in heads.items() if head]
    )


@router.delete("/{name}", status_code=204)
async def delete_project(
    name: Annotated[str, Path(pattern=f"^{PROJECT_NAME}$")], services: Provided, caller: Owner
) -> None:
    """With its history, for good. Its jobs keep their files until they expire."""
    projects, project = (
        Projects(services.store.backend, services.blobs),
        ProjectRef(owner=caller.owner, name=name),
    )
    if await projects.is_in_use(project):
        raise ConflictError("A job on this project is queued or running. Wait for it, or cancel it.")
    if not await projects.remove(project):
        raise NotFoundError("You have no project of this name.")
