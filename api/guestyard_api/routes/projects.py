"""An owner's projects."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path

from guestyard.saves.exports import write_bundle, zip_chunks
from guestyard.saves.projects import Head
from guestyard.saves.records import EXECUTABLE, FOLDER, Snapshot
from guestyard.saves.workspace import in_thread
from guestyard.types.errors import ConflictError, NotFoundError
from guestyard.types.files import Project, ProjectFile, ProjectFiles, ProjectList
from guestyard.types.requests import PROJECT_NAME
from guestyard.types.spec import ProjectRef
from guestyard.types.text import storable
from guestyard_api.web import owners
from guestyard_api.web.auth import Owner
from guestyard_api.web.downloads import Download, ZipDownload, headers_for, made_on_request
from guestyard_api.web.owners import NamedOwner
from guestyard_api.web.services import Provided, Services

router = APIRouter(prefix="/v1/projects")

_UNKNOWN = "This owner has no project of this name."


async def _in_path(
    name: Annotated[str, Path(pattern=f"^{PROJECT_NAME}$")], caller: Owner, owner: NamedOwner
) -> ProjectRef:
    return ProjectRef(owner=owner or caller.owner, name=name)


OwnProject = Annotated[ProjectRef, Depends(_in_path)]


@router.get("", response_model_exclude_none=True)
async def list_projects(
    services: Provided, caller: Owner, owner: NamedOwner, all_owners: bool = False
) -> ProjectList:
    """The caller's own. An admin can ask for those of an `owner`, or of `all_owners`."""
    if all_owners:
        caller.require("admin")
    saves, found = services.saves, []
    for each in await owners.all_owners(services) if all_owners and not owner else [owner or caller.owner]:
        for name in await saves.projects.names(each):
            if commit := await saves.commit_of(ProjectRef(owner=each, name=name)):
                found.append(Project(name=name, commit=commit, owner=each if caller.has("admin") else None))
    return ProjectList(projects=found)


@router.get("/{name}/files")
async def list_project_files(project: OwnProject, services: Provided) -> ProjectFiles:
    """As of its last save."""
    head = await _head(services, project)
    entries = (await _snapshot(services, head)).entries.values()
    files = [
        ProjectFile(
            path=each.path,
            size=each.content.size,
            executable=each.mode == EXECUTABLE,
            link=each.link and storable(each.link),
        )
        for each in entries
        if each.mode != FOLDER
    ]
    return ProjectFiles(files=files, commit=head.commit)


@router.get("/{name}/files.zip", response_class=ZipDownload)
async def get_project_zip(project: OwnProject, services: Provided) -> ZipDownload:
    save = await _snapshot(services, await _head(services, project))
    chunks = zip_chunks(services.saves.reader, save.manifest, list(save.entries.values()))
    return ZipDownload(chunks, headers=headers_for(f"{project.name}.zip"))


@router.get("/{name}/files/{path:path}", response_class=Download)
async def get_project_file(path: str, project: OwnProject, services: Provided) -> Download:
    """A symlink gives its target as text."""
    reader = services.saves.reader
    manifest = await services.saves.stores.manifest((await _head(services, project)).save)
    entry = await in_thread(reader.find, manifest, path)
    if entry is None or entry.mode == FOLDER:
        raise NotFoundError(
            f"The project has no file with this path. GET /v1/projects/{project.name}/files lists them."
        )
    blocks = await in_thread(reader.blocks, entry.content)
    return Download(blocks, headers=headers_for(entry.path, entry.content.size))


@router.get("/{name}/bundle", response_class=Download)
async def get_project_bundle(project: OwnProject, services: Provided) -> Download:
    """For `git fetch` or `git clone`."""
    write = partial(write_bundle, services.saves.reader, (await _head(services, project)).save)
    return await made_on_request(services, f"{project.name}.bundle", write)


@router.delete("/{name}", status_code=204)
async def delete_project(project: OwnProject, services: Provided) -> None:
    """With its history, for good. Its jobs keep their files until they expire."""
    await _check_idle(services, project)
    if not await services.saves.projects.remove(project):
        raise NotFoundError(_UNKNOWN)


@router.delete("/{name}/history", status_code=204)
async def delete_project_history(project: OwnProject, services: Provided) -> None:
    """Drops its earlier saves. It keeps its files, and the commits of the repositories among them."""
    await _check_idle(services, project)
    async with services.heavy_work:
        await services.saves.drop_history(project, await _head(services, project))


async def _head(services: Services, project: ProjectRef) -> Head:
    if not (head := await services.saves.head(project)):
        raise NotFoundError(_UNKNOWN)
    return head


async def _snapshot(services: Services, head: Head) -> Snapshot:
    return await in_thread(services.saves.reader.snapshot, head.save)


async def _check_idle(services: Services, project: ProjectRef) -> None:
    if await services.saves.projects.is_in_use(project):
        raise ConflictError("A job on this project is queued or running. Wait for it, or cancel it.")
