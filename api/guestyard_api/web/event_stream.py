"""A job's events as server-sent events.

Not through FastAPI's own streaming of generators, which passes each event through three tasks.
"""

import json
import time
from collections.abc import AsyncIterator
from functools import lru_cache

from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from guestyard.store.jobs import EventBatch
from guestyard.types.errors import JobNotFoundError, StoreUnavailableError
from guestyard_api.web.services import Services

KEEPALIVE_SECONDS = 12
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_MEDIA_TYPE = "text/event-stream"
_ITEM = {"type": "object", "properties": {name: {"type": "string"} for name in ("data", "event", "id")}}
# For the API's description.
EVENTS = {"content": {_MEDIA_TYPE: {"itemSchema": _ITEM}}}


def event_stream(
    services: Services, job_id: str, after: int, *, pick_up: bool, until: float
) -> StreamingResponse:
    chunks = _chunks(_batches(services, job_id, after, pick_up, until))
    return StreamingResponse(chunks, headers=_UNBUFFERED, media_type=_MEDIA_TYPE)


async def _chunks(batches: AsyncIterator[EventBatch]) -> AsyncIterator[bytes]:
    sent_at = time.monotonic()
    async for batch in batches:
        if batch.events or time.monotonic() - sent_at >= KEEPALIVE_SECONDS:
            sent_at = time.monotonic()
            yield _framed(batch) or KEEPALIVE_COMMENT


# Watchers that have shared a read come here one after another.
@lru_cache(maxsize=1)
def _framed(batch: EventBatch) -> bytes:
    return b"".join(
        format_sse_event(data_str=json.dumps(event), event=event["type"], id=str(event["id"]))
        for event in batch.events
    )


async def _batches(
    services: Services, job_id: str, after: int, pick_up: bool, until: float
) -> AsyncIterator[EventBatch]:
    """One for each look, so at least every few seconds."""
    with services.hub.watch(job_id, every_event=True) as watch:
        while time.time() < until:
            try:
                if pick_up:
                    await services.store.jobs.pick_up(job_id)
                    pick_up = False
                batch = await services.hub.events(job_id, after)
            except JobNotFoundError:
                return
            except StoreUnavailableError:
                batch = EventBatch([], complete=False)
            yield batch
            after = batch.events[-1]["id"] if batch.events else after
            if batch.is_full:
                continue
            if services.hub.closing or batch.complete:
                return
            await watch.next_change(until - time.time())
