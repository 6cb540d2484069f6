"""A call as a stream of updates for ops/open_webui_tool.py, which only passes them on.

job      `session_id`: the job that Stop should cancel
status   `text`
screen   `html`: a page with the newest screenshot

The last one is:
dialog   `input`: its fields in Open WebUI. The response goes back with `session_id` and `question_id`
again    `session_id`: only the wait has ended
reply    `text`, for the model
"""

import asyncio
import base64
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any

import structlog
from pydantic import Field

from guestyard.blobs import BlobStoreError
from guestyard.common.tasks import background
from guestyard.types.errors import StoreUnavailableError
from guestyard.types.jobs import Job
from guestyard.types.requests import Body, ShortText
from guestyard.types.transcript import screenshot_blob
from guestyard_api.chat_tool import strings
from guestyard_api.chat_tool.call import Origin, Reply, ToolArguments, ToolCall
from guestyard_api.chat_tool.dialogs import Response
from guestyard_api.web.auth import Caller
from guestyard_api.web.services import Services

log = structlog.get_logger()

# Open WebUI scrolls the page to each new picture.
SCREEN_SECONDS = 10

# It holds no text from the guest. The script only tells Open WebUI how high to make the frame.
_SCREEN = """\
<!doctype html><meta charset="utf-8">
<body style="margin:0">
<img alt="The guest's screen" style="display:block;max-width:100%;border-radius:8px" \
src="data:image/png;base64,{png}">
<script>new ResizeObserver(() => parent.postMessage(\
{{type: "iframe:height", height: document.body.offsetHeight}}, "*")).observe(document.body)</script>"""

Update = dict[str, Any]


class LiveRequest(Body):
    arguments: ToolArguments = ToolArguments()
    files: Annotated[list[ShortText], Field(max_length=100)] = []
    response: Response | None = None


class LiveCall:
    def __init__(self, services: Services, caller: Caller, origin: Origin, body: LiveRequest) -> None:
        origin = replace(origin, confirm="required", shows_dialogs=True, on_change=self._show)
        self._call = ToolCall(services, caller, origin, body.arguments, body.response, body.files)
        self._services = services
        self._updates: asyncio.Queue[Update | None] = asyncio.Queue()
        self._job_id = self._status = ""
        self._cursor = 0
        self._unshown: str | None = None
        self._screen_due = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[asyncio.Queue[Update | None]]:
        """Gives the updates, which None ends."""
        async with background(self._run()):
            yield self._updates

    async def _run(self) -> None:
        try:
            self._updates.put_nowait(await self._last_update(await self._call.reply()))
        except StoreUnavailableError:
            # A stream that just ends is tried again, like one that was cut.
            pass
        except Exception:
            log.exception("tool_call_failed")
            self._updates.put_nowait({"type": "reply", "text": strings.UNAVAILABLE})
        finally:
            self._updates.put_nowait(None)

    async def _last_update(self, reply: Reply) -> Update:
        if reply.unfinished:
            return {"type": "again", "session_id": reply.unfinished}
        if self._job_id:
            self._screen_due = 0
            await self._show(await self._services.store.jobs.get(self._job_id))
        if (dialog := reply.dialog) is None:
            return {"type": "reply", "text": reply.text}
        fields = {"title": dialog.title, "message": dialog.as_markdown()}
        fields |= {"placeholder": dialog.label, "value": dialog.prefilled}
        ids = {"session_id": dialog.session_id, "question_id": dialog.question_id}
        return {"type": "dialog", "input": fields, **ids}

    async def _show(self, job: Job) -> None:
        if job.id != self._job_id:
            self._job_id = job.id
            self._updates.put_nowait({"type": "job", "session_id": job.id})
        if job.status != self._status:
            self._status = job.status
            self._updates.put_nowait({"type": "status", "text": strings.status(job)})
        if time.monotonic() >= self._screen_due:
            with suppress(BlobStoreError):
                await self._show_screen(job)

    async def _show_screen(self, job: Job) -> None:
        while events := (await self._services.store.jobs.events(job.id, self._cursor)).events:
            self._cursor = events[-1]["id"]
            taken = (event["screenshot_id"] for event in reversed(events) if event["type"] == "screenshot")
            self._unshown = next(taken, self._unshown)
        if self._unshown and (png := await self._services.blobs.get(job.id, screenshot_blob(self._unshown))):
            self._unshown, self._screen_due = None, time.monotonic() + SCREEN_SECONDS
            page = _SCREEN.format(png=base64.b64encode(png).decode())
            self._updates.put_nowait({"type": "screen", "html": page})
