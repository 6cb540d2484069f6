"""Who owns each upload, and how much each owner keeps. The bytes are in the blob store."""

from collections.abc import Sequence

from guestyard.settings.files import FileSettings
from guestyard.store.backend import Backend, Reply
from guestyard.types.errors import InvalidRequestError
from guestyard.types.spec import InputFile
from guestyard.types.text import one_line

# Frees the room that a dead API process had reserved.
RESERVATION_SECONDS = 3600


class UploadStore:
    def __init__(self, backend: Backend, settings: FileSettings) -> None:
        self._backend = backend
        self._settings = settings

    async def reserve(self, owner: str, upload_id: str, size: int) -> int | None:
        """Set aside up to `size` bytes of the owner's quota. Returns how many, or None if it is used up."""
        quota = {
            "most": self._settings.uploads_per_owner,
            "most_bytes": self._settings.upload_mb_per_owner << 20,
        }
        reply = await self._run("reserve", owner, RESERVATION_SECONDS, id=upload_id, bytes=size, **quota)
        return int(reply["room"]) if reply else None

    async def complete(self, owner: str, file: InputFile) -> None:
        await self._run("complete", owner, None, id=file.id, bytes=file.size, file=file.model_dump_json())

    async def forget(self, owner: str, upload_id: str) -> bool:
        return bool((await self._run("forget", owner, None, id=upload_id)).get("forgotten"))

    async def resolve(self, owner: str, ids: Sequence[str], field: str = "files") -> list[InputFile]:
        """The owner's uploads of these ids, each once. Their time starts anew."""
        found = await self._run("use", owner, None, ids=list(ids)) if ids else {}
        files: dict[str, InputFile] = {}
        for upload_id in ids:
            if upload_id not in found:
                why = f"you have no upload with the id {one_line(upload_id, 40)!r}, or it has expired"
                raise InvalidRequestError(field, f"{why}; send the file to POST /v1/uploads")
            file = InputFile.model_validate_json(found[upload_id])
            # They share one folder, in which Windows ignores case.
            if files.setdefault(file.name.casefold(), file) != file:
                raise InvalidRequestError(field, f"two uploads are named {file.name}; rename one")
        return list(files.values())

    async def sizes(self, owner: str) -> dict[str, int]:
        """Of all the owner's uploads, by id."""
        return {upload_id: int(size) for upload_id, size in (await self._run("list", owner, None)).items()}

    async def exists(self, upload_id: str) -> bool:
        async with self._backend.connection() as redis:
            return bool(await redis.exists(self._backend.key("upload", upload_id)))

    async def _run(self, action: str, owner: str, seconds: float | None, **arguments: object) -> Reply:
        seconds = seconds or self._settings.upload_seconds
        return await self._backend.run("upload", action=action, owner=owner, seconds=seconds, **arguments)
