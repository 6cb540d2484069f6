"""Performs a call of one of the agent's own tools for the owner."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace

from guestyard.blobs import BlobStoreError
from guestyard.types.calls import CallResult
from guestyard.types.network import NetworkUse
from guestyard.types.transcript import CallStatus, Entry, Screenshot, ToolCall
from guestyard_worker.steps.handlers import recorded
from guestyard_worker.steps.network import network_use, with_refusals
from guestyard_worker.steps.reports import result_text
from guestyard_worker.steps.screenshots import is_outdated
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.screen import ScreenTool
from guestyard_worker.visits.calls.performer import Context, OutputEvents


class AgentToolCall:
    def __init__(self, context: Context, toolbox: Toolbox, screen_turn: asyncio.Lock) -> None:
        request = context.request
        call = ToolCall(id=context.key.id, name=request.name, arguments=request.arguments)
        tool = toolbox.checked(call, resumed=context.resumed)
        assert isinstance(tool, GuestTool), "the owner's toolbox has no others"
        self._context, self._guest, self._tool = context, context.work.guest, tool
        self._turn = screen_turn if isinstance(tool, ScreenTool) else nullcontext()
        self._seconds = tool.seconds() or toolbox.command_seconds
        self.seconds: float | None = self._seconds
        self._result = ToolResult("cancelled", "")

    async def perform(self) -> None:
        context, guest, tool = self._context, self._guest, self._tool
        is_for_model = context.request.for_model

        def seen() -> Screenshot | None:
            return context.journal.transcript.last(Screenshot)

        call = GuestCall(
            key=context.key,
            seconds=self._seconds,
            on_output=OutputEvents(context),
            seen=seen,
            is_for_model=is_for_model,
            # A program may well click without ever looking.
            is_outdated=lambda: is_for_model and is_outdated(seen(), context.journal.whole),
        )
        before = NetworkUse() if context.resumed else await network_use(guest)
        async with self._turn:
            self._result = await (tool.resume if context.resumed else tool.perform)(guest, call)
        if self._result.status != "ok" or call.is_for_model:
            self._result = await with_refusals(self._result, guest, before)

    async def stop(self, status: CallStatus) -> None:
        result = await self._tool.stop(self._guest, self._context.key)
        self._result = replace(result, status=status) if result.status == "cancelled" else result

    async def collect(self) -> tuple[CallResult, list[Entry]]:
        context, result = self._context, self._result
        call_id, screenshots = context.key.id, context.work.screenshots
        entries, picture_id = list[Entry](), None
        try:
            if result.picture:
                entries.append(screenshot := await screenshots.keep(result.picture, call_id))
                picture_id = screenshot.screenshot_id
            elif result.image:
                picture_id = await screenshots.pictures.keep(result.image)
        except BlobStoreError as error:
            # A call that only looks has failed without its picture. Any other has still been done.
            status = "failed" if self._tool.risk == "read" else result.status
            result = replace(result, status=status, output=f"{result.output} There is no picture. {error}")
        ending = recorded(call_id, result)
        answer = CallResult(
            call_id=call_id,
            status=result.status,
            output=result_text(ending) if context.request.for_model else result.output,
            exit_code=result.exit_code,
            seconds=result.seconds,
            picture_id=picture_id,
            picture_url=picture_id and f"/v1/jobs/{context.work.job.id}/calls/{call_id}/picture",
        )
        return answer, entries

    async def tidy(self) -> None:
        pass
