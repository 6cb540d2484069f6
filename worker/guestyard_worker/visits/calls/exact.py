"""Performs the calls that move exact bytes: `exec`, `send_input`, `read_bytes` and `write_bytes`."""

from collections.abc import AsyncIterator
from contextlib import suppress

from guestyard.types.calls import (
    EXACT_TOOLS,
    CallResult,
    ExecArguments,
    Input,
    ReadBytesArguments,
    SendInputArguments,
    WriteBytesArguments,
)
from guestyard.types.transcript import CallStatus, Entry
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.link.transfer import TransferError
from guestyard_worker.tools.guest_tool import ToolResult
from guestyard_worker.tools.tool import NotRunError
from guestyard_worker.visits.calls.performer import Context, OutputEvents
from guestyard_worker.visits.calls.streams import LiveOutput, OutputShelf


class ExactCall:
    def __init__(self, context: Context, shelf: OutputShelf, live: LiveOutput) -> None:
        self._context, self._guest, self._shelf, self._live = context, context.work.guest, shelf, live
        # Before any quoting, which a secret's value may need.
        given = self._guest.masks.reveal(context.request.arguments)
        self._arguments = arguments = EXACT_TOOLS[context.request.name].model_validate(given)
        self.seconds = arguments.timeout_seconds if isinstance(arguments, ExecArguments) else None
        self._run = RunResult(state="exited")
        self._why_stopped: CallStatus = "cancelled"
        self._sent = 0

    async def perform(self) -> None:
        arguments, guest, key = self._arguments, self._guest, self._context.key
        if isinstance(arguments, ExecArguments):
            self._run = await self._exec(arguments)
        elif isinstance(arguments, SendInputArguments):
            await self._send(arguments.call_id, arguments.input, arguments.offset, is_last=arguments.last)
        elif isinstance(arguments, ReadBytesArguments):
            self._run = await guest.read_bytes(arguments.path, self._most(arguments.max_bytes), key=key)
        else:
            await self._send(key.id, arguments.input, 0, is_last=True)
            self._run = await guest.write_bytes(arguments.path, self._sent, key=key)

    async def stop(self, status: CallStatus) -> None:
        self._run, self._why_stopped = await self._guest.cancel(self._context.key), status

    async def collect(self) -> tuple[CallResult, list[Entry]]:
        run, call_id = self._run, self._context.key.id
        result = ToolResult.of(run)
        answer = CallResult(
            call_id=call_id,
            status=self._why_stopped if result.status == "cancelled" else result.status,
            output=result.output,
            exit_code=result.exit_code,
            seconds=result.seconds,
            problem=run.problem,
        )
        for name, spooled in run.streams.items():
            most = self._most(getattr(self._arguments, "max_bytes", None))
            setattr(answer, name, await self._shelf.collect(self._guest, call_id, name, spooled, most))
        if answer.content and answer.content.left_out:
            answer.status, answer.content = "failed", None
            answer.output = "The file could not be handed over. The worker's log has the cause."
        elif answer.status == "ok" and not isinstance(self._arguments, ExecArguments):
            answer.output = self._summary(answer)
        return answer, []

    async def tidy(self) -> None:
        is_clean = self._run.state == "exited" and not self._context.resumed
        if not is_clean or any(each.data is None for each in self._run.streams.values()):
            with suppress(TransferError):
                await self._guest.spools.forget(self._context.key.id)

    async def _exec(self, arguments: ExecArguments) -> RunResult:
        context, events = self._context, OutputEvents(self._context)
        if arguments.input:
            await self._send(context.key.id, arguments.input, 0, is_last=not arguments.more_input)

        async def on_output(result: RunResult) -> None:
            self._live.note(result)
            await events(result)

        try:
            return await self._guest.with_variables(arguments.env).exec(
                arguments.command,
                # A kept job's clock has stopped, so this is the whole of its limit.
                arguments.timeout_seconds or context.work.spec.limits.seconds,
                key=context.key,
                most_bytes=self._most(arguments.max_bytes),
                has_input=bool(arguments.input) or arguments.more_input,
                cwd=arguments.cwd,
                shell=arguments.shell,
                on_output=on_output,
            )
        finally:
            await self._live.close()

    async def _send(self, call_id: str, given: Input, offset: int, *, is_last: bool) -> None:
        async def inline() -> AsyncIterator[bytes]:
            yield given.inline()

        uploads = self._context.work.services.blobs.uploads
        pieces = await uploads.open(given.upload) if given.upload else inline()
        try:
            self._sent = await self._guest.spools.send(call_id, pieces, offset, is_last=is_last) - offset
        except TransferError as error:
            # If an earlier attempt has started the call, its result says what came of it.
            if isinstance(self._arguments, SendInputArguments) or not self._context.resumed:
                raise NotRunError(f"The input did not reach the guest: {error}", "failed") from None

    def _most(self, asked: int | None) -> int:
        allowed = self._context.work.services.files.upload_mb << 20
        return allowed if asked is None else min(asked, allowed)

    def _summary(self, answer: CallResult) -> str:
        if isinstance(self._arguments, ReadBytesArguments) and answer.content:
            return f"Read {answer.content.size} bytes from {self._arguments.path}."
        if isinstance(self._arguments, WriteBytesArguments):
            return f"Wrote {self._sent} bytes to {self._arguments.path}."
        return f"Sent {self._sent} bytes."
