"""One call of a tool at /mcp/guest, and the words that the client's model gets for it."""

import base64
import mimetypes
import secrets
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import anyio
from fastapi import HTTPException
from mcp import types

from guestyard.blobs import BlobStoreError
from guestyard.links import Links
from guestyard.types.calls import CallRequest, CallResult, call_id_of
from guestyard.types.errors import ConflictError, GuestyardError, StoreUnavailableError
from guestyard.types.jobs import Job, State
from guestyard.types.transcript import screenshot_blob
from guestyard_api.guest_mcp.guests import Guests
from guestyard_api.guest_mcp.tools import (
    MAX_FILE_BYTES,
    OWN_TOOLS,
    EndGuest,
    GetFile,
    PutFile,
    StartGuest,
    Wait,
)
from guestyard_api.jobs.calls import Patience, make_call, open_stream, wait_for_call


@dataclass(frozen=True)
class GuestCall:
    guests: Guests
    links: Links
    wait_seconds: float
    guest_id: str | None
    # Said before the result, whatever that is.
    notes: list[str] = field(default_factory=list)

    async def result(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        match OWN_TOOLS[name].model_validate(arguments) if name in OWN_TOOLS else None:
            case StartGuest(git=git, follows=follows):
                return await self._started(await self.guests.start(git, follows))
            case EndGuest():
                return await self._end(await self._existing())
            case Wait(call_id=call_id, stop=stop):
                job, patience = await self._existing(), Patience(self.wait_seconds)
                waiting = wait_for_call(self.guests.services, job, call_id, patience, stop=stop)
                return await self._answer(job, call_id, waiting)
            case PutFile(path=path, base64=encoded, upload=upload):
                given = {"upload": upload} if upload else {"base64": encoded}
                return await self._call("write_bytes", {"path": path, "input": given})
            case GetFile(path=path):
                return await self._call("read_bytes", {"path": path, "max_bytes": MAX_FILE_BYTES})
        return await self._call(name, arguments)

    def say(self, text: str, *more: types.ContentBlock, is_error: bool = False) -> types.CallToolResult:
        first = types.TextContent(text="\n".join([*self.notes, text]))
        return types.CallToolResult(content=[first, *more], is_error=is_error)

    async def _existing(self) -> Job:
        if job := await self.guests.find(self.guest_id):
            return job
        raise ConflictError("No guest has been started.")

    async def _live(self) -> Job:
        job = await self.guests.find(self.guest_id)
        if job and job.state is State.STOPPING:
            job = await self.guests.services.hub.wait(job, lambda seen: seen.has_ended, self.wait_seconds / 5)
        if job and job.has_ended and self.guest_id:
            fix = f"To go on from its saved files, call start_guest with follows {job.id}."
            raise ConflictError(f"This guest has ended. {job.report} {fix}")
        if job is None or job.has_ended:
            last, job = job, await self.guests.start_after(job)
            if last:
                has = "only its saved project folder" if job.follows or job.project else "none of its files"
                self.notes.append(f"[The last machine has ended. This is a new one, with {has}.]")
        if job.state is State.CONFIRMING:
            raise ConflictError(f"Nothing ran. {self._unconfirmed(job)}")
        return job

    def _unconfirmed(self, job: Job) -> str:
        return f"The user must first confirm this guest at {self.links.base}/#/jobs/{job.id} . Tell them."

    async def _started(self, job: Job) -> types.CallToolResult:
        rules = await self.guests.services.store.rules()
        lines = [
            f"guest_id: {job.id}",
            f"It is a {rules.images[job.image].capitalize()} machine.",
            "Commands start in its project folder, which is all that is saved.",
            f"It ends after {rules.limits.idle_seconds:g} seconds without a call.",
        ]
        return self.say(
            "\n".join([*lines, self._unconfirmed(job)] if job.state is State.CONFIRMING else lines)
        )

    async def _end(self, job: Job) -> types.CallToolResult:
        services = self.guests.services
        if job.state in (State.CONFIRMING, State.QUEUED, State.STARTING):
            await services.store.jobs.cancel(job.id)
        elif not job.has_ended:
            await services.store.steering.finish(job.id)
        job = await self.links.fill(
            await services.hub.wait(job, lambda seen: seen.has_ended, self.wait_seconds)
        )
        if not job.has_ended:
            return self.say("The guest is still saving its files. Call end_guest again for their link.")
        files = f"Its files, as a zip: {job.files_url}" if job.files_url else "It has no saved files."
        lines = [f"The guest {job.id} has ended. {job.report}", job.files_note, files]
        return self.say("\n".join(filter(None, lines)), is_error=job.state is State.FAILED)

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        request = CallRequest.model_validate({"name": name, "arguments": arguments, "for_model": True})
        services, job, key = self.guests.services, await self._live(), secrets.token_hex(16)
        making = make_call(services, self.guests.caller, job, request, key, Patience(self.wait_seconds))
        try:
            return await self._answer(job, call_id_of(key), making, arguments.get("path"))
        except anyio.get_cancelled_exc_class():
            # The client has left without the call's id, so it could neither read nor stop it.
            with anyio.move_on_after(2, shield=True), suppress(GuestyardError):
                await wait_for_call(services, job, call_id_of(key), Patience(0), stop=True)
            raise

    async def _answer(
        self, job: Job, call_id: str, waiting: Awaitable[CallResult], path: object = None
    ) -> types.CallToolResult:
        again = f"Do not repeat it. Call wait with call_id {call_id}."
        try:
            return await self._worded(job, await waiting, again, path)
        except (StoreUnavailableError, BlobStoreError, HTTPException):
            return self.say(f"The service is not available, and the call may have run or be running. {again}")

    async def _worded(self, job: Job, result: CallResult, again: str, path: object) -> types.CallToolResult:
        if result.status == "running":
            job = await self.guests.services.store.jobs.get(job.id)
            where = "" if job.state is State.RUNNING else f" The guest is not ready: {job.status}."
            return self.say(f"STILL RUNNING.{where} {again}")
        if result.status == "ok" and result.content:
            return await self._file(job, result, str(path or result.call_id))
        # A command that exits with an error has still been run as asked.
        is_error = result.status != "ok" and not (result.status == "failed" and result.exit_code)
        return self.say(result.output, *await self._picture(job, result), is_error=is_error)

    async def _picture(self, job: Job, result: CallResult) -> list[types.ImageContent]:
        blobs = self.guests.services.blobs
        png = result.picture_id and await blobs.get(job.id, screenshot_blob(result.picture_id))
        return [types.ImageContent(data=base64.b64encode(png).decode(), mime_type="image/png")] if png else []

    async def _file(self, job: Job, result: CallResult, path: str) -> types.CallToolResult:
        assert result.content is not None
        encoded = result.content.base64 or ""
        if result.content.url:
            chunks, _ = await open_stream(self.guests.services, job, result.call_id, "content")
            encoded = base64.b64encode(b"".join([chunk async for chunk in chunks])).decode()
        file = types.BlobResourceContents(
            uri=f"guestyard://{job.id}/{quote(path)}",
            mime_type=mimetypes.guess_type(f"/{path}")[0] or "application/octet-stream",
            blob=encoded,
        )
        text = f"The file is attached: {result.content.size} bytes."
        return self.say(text, types.EmbeddedResource(resource=file))
