"""Makes a call in a job's guest, and waits for it. The job must come from `job_to_enter`."""

import base64
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from fastapi import HTTPException
from pydantic import JsonValue, ValidationError

from guestyard.blobs import BlobMissingError, BlobStoreError
from guestyard.store.calls import INLINE_BYTES, Offsets, StoredAnswer, StoredRequest, channel_of
from guestyard.store.jobs import digest
from guestyard.store.sealing import seal
from guestyard.types.calls import (
    EXACT_TOOLS,
    OUTPUTS_SHELF,
    CallRequest,
    CallResult,
    Input,
    StreamName,
    call_id_of,
    output_blob,
    request_blob,
)
from guestyard.types.errors import (
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    QueueFullError,
)
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks
from guestyard.types.requests import explain
from guestyard.types.transcript import screenshot_blob
from guestyard_api.web.auth import Caller
from guestyard_api.web.hub import Watch
from guestyard_api.web.services import Services


async def _never() -> bool:
    return False


@dataclass(frozen=True)
class Patience:
    """When to give up waiting, and return a result with the status `running`. The call goes on."""

    seconds: float = math.inf
    # As soon as there is more output than this, and with that output.
    output_after: Offsets | None = None
    caller_has_left: Callable[[], Awaitable[bool]] = _never


_UNTIL_ANSWERED = Patience()


async def make_call(
    services: Services,
    caller: Caller,
    job: Job,
    request: CallRequest,
    key: str | None = None,
    patience: Patience = _UNTIL_ANSWERED,
) -> CallResult:
    """The same request under the same `key` only waits for the same call."""
    call_id, calls = call_id_of(key or secrets.token_hex(16)), services.store.calls
    given = _checked_input(services, request)
    if job.secret_names:
        request = _masked(request, given, await services.store.secrets.masks_of(job))
    with services.hub.watch(channel_of(job.id, call_id), every_event=True) as watch:
        if given and given.upload is not None:
            try:
                await services.store.uploads.resolve(caller.owner, [given.upload], "arguments.input.upload")
            except InvalidRequestError as error:
                # A repeat gets its answer even after its upload has gone.
                try:
                    return await wait_for_call(services, job, call_id, patience)
                except NotFoundError:
                    raise error from None
        fingerprint, shelf = digest(request.model_dump()), services.blobs.of_job(job.id)
        text = request.model_dump_json(exclude_defaults=True).encode()
        stored = StoredRequest(by=caller.owner, text=text.decode())
        if len(text) > INLINE_BYTES:
            blob_key, sealed = seal(text)
            blob = request_blob(call_id, digest(blob_key))
            stored = StoredRequest(by=caller.owner, blob=blob, key=blob_key)
            await shelf.put(blob, sealed)
        try:
            answer, is_new = await calls.submit(
                job.id,
                call_id,
                stored,
                fingerprint=fingerprint,
                size=len(text),
                is_input=request.name == "send_input",
                wanted=patience.output_after,
            )
        except (ConflictError, NotFoundError, QueueFullError):
            await _remove_blob(services, job, stored)
            raise
        if answer:
            await _remove_blob(services, job, stored)
            return await _whole(services, job, answer)
        if not is_new:
            watch.woken.set()
        return await _wait(services, job, call_id, patience, watch)


async def wait_for_call(
    services: Services, job: Job, call_id: str, patience: Patience = _UNTIL_ANSWERED, *, stop: bool = False
) -> CallResult:
    """With `stop`, it is cancelled first."""
    with services.hub.watch(channel_of(job.id, call_id), every_event=True) as watch:
        if stop and (dropped := await services.store.calls.cancel(job.id, call_id)):
            await _remove_blob(services, job, dropped)
        if answer := await services.store.calls.look(job.id, call_id, patience.output_after):
            return await _whole(services, job, answer)
        return await _wait(services, job, call_id, patience, watch)


async def open_stream(
    services: Services, job: Job, call_id: str, name: StreamName, start: int = 0
) -> tuple[AsyncIterator[bytes], int]:
    """The bytes of a stream that has a `url`, from `start` on, and their number."""
    stream = getattr(await wait_for_call(services, job, call_id, Patience(0)), name)
    if not (stream and stream.url):
        raise NotFoundError(f"This call has no {name} to download. A short one is in the call's result.")
    if start >= stream.size:
        raise InvalidRequestError("start", f"it has only {stream.size} bytes")
    try:
        shelf = services.blobs.of_job(job.id).within(OUTPUTS_SHELF)
        return await shelf.open(output_blob(call_id, name), (start, stream.size)), stream.size - start
    except BlobMissingError:
        raise _no_longer_kept(services, name) from None


async def picture_of(services: Services, job: Job, result: CallResult) -> bytes:
    if result.picture_id is None:
        raise NotFoundError("This call has no picture.")
    return await services.blobs.of_job(job.id).read(screenshot_blob(result.picture_id))


def _checked_input(services: Services, request: CallRequest) -> Input | None:
    """The worker checks the arguments of the agent's tools, and answers as it would answer a model."""
    if request.name not in EXACT_TOOLS:
        return None
    try:
        arguments = EXACT_TOOLS[request.name].model_validate(request.arguments)
    except ValidationError as error:
        field, message = explain(error.errors()[0], "argument")
        # Pydantic reports each member of a union by itself.
        if field.startswith("command."):
            field, message = "command", "must be a script, or a list of strings, and must not be empty"
        raise InvalidRequestError(f"arguments.{field}", message) from None
    most_mb = services.settings.files.upload_mb
    given: Input | None = getattr(arguments, "input", None)
    if given and getattr(arguments, "offset", 0) + (1 if given.upload else given.size()) > most_mb << 20:
        why = f"a call takes at most {most_mb} MiB of input (files.upload_mb)"
        raise InvalidRequestError("arguments.input", why)
    return given


def _masked(request: CallRequest, given: Input | None, masks: Masks) -> CallRequest:
    """The worker turns the marks in a text back into values, and the guest those in bytes."""
    arguments = dict(request.arguments)
    if given and given.upload is None:
        text = given.inline().decode(errors="surrogateescape")
        # The pieces of an input are placed by their offsets, so each must reach the guest with its own size.
        if request.name != "send_input" and not arguments.get("more_input"):
            arguments["input"] = _in_base64(masks.hide(text))
        elif any(mark in text for mark in masks.texts):
            arguments["input"] = _in_base64(text)
    return request.model_copy(update={"arguments": masks.hide(arguments)})


def _in_base64(text: str) -> JsonValue:
    return {"base64": base64.b64encode(text.encode(errors="surrogateescape")).decode()}


async def _wait(services: Services, job: Job, call_id: str, patience: Patience, watch: Watch) -> CallResult:
    deadline, limits = time.monotonic() + patience.seconds, services.settings.limits
    # Each look counts as a use of the guest.
    pause = min(limits.idle_seconds, limits.keep_seconds) / 3
    while (left := deadline - time.monotonic()) > 0:
        await watch.next_change(min(left, pause))
        if watch.message:
            return await _whole(services, job, StoredAnswer.model_validate_json(watch.message))
        if answer := await services.store.calls.look(job.id, call_id, patience.output_after):
            return await _whole(services, job, answer)
        if services.hub.closing:
            raise HTTPException(503, "This process is stopping. Send the call again, with the same key.")
        if await patience.caller_has_left():
            break
    return CallResult(call_id=call_id, status="running")


async def _whole(services: Services, job: Job, answer: StoredAnswer) -> CallResult:
    if not answer.is_in_blob:
        return answer
    try:
        text = (
            await services.blobs.of_job(job.id)
            .within(OUTPUTS_SHELF)
            .read(output_blob(answer.call_id, "result"))
        )
    except BlobMissingError:
        raise _no_longer_kept(services, f"result ({answer.status})") from None
    return CallResult.model_validate_json(text)


def _no_longer_kept(services: Services, what: str) -> NotFoundError:
    return NotFoundError(
        f"The call is over, but its {what} is not in the blob store. A job keeps only the newest "
        f"{services.settings.files.call_output_mb} MiB of long outputs (files.call_output_mb)."
    )


async def _remove_blob(services: Services, job: Job, stored: StoredRequest) -> None:
    if stored.blob:
        with suppress(BlobStoreError):
            await services.blobs.of_job(job.id).remove([stored.blob])
