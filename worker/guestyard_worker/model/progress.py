"""Says what a slow model is doing, and notices when it has gone silent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from guestyard.common.tasks import background
from guestyard_worker.model.errors import FaultError
from guestyard_worker.model.stream import ReplyBuilder
from guestyard_worker.model.tokens import CHARACTERS_PER_TOKEN

# Every status is a stored event, and a line in a chat's history.
STATUS_SECONDS = 10.0
THOUGHT_CHARACTERS = 120

OnStatus = Callable[[str], Awaitable[None]]


async def watch(
    reading: Coroutine[Any, Any, None], builder: ReplyBuilder, silence_seconds: float, on_status: OnStatus
) -> None:
    """Run `reading`, which feeds the builder. Only tokens end a silence: a proxy's keep-alives do not."""
    shown = None
    async with background(reading) as (task,):
        while (left := builder.grew_at + silence_seconds - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=min(STATUS_SECONDS, left))
            if task.done():
                task.result()
                return
            if (status := _status(builder)) != shown:
                await on_status(shown := status)
    raise FaultError(f"The model was silent for {silence_seconds:g} s.")


def _status(builder: ReplyBuilder) -> str:
    if thought := " ".join(builder.thought()[-THOUGHT_CHARACTERS:].split()):
        return f"Thinking: …{thought}"
    if builder.written:
        return f"The model is writing (about {builder.written // CHARACTERS_PER_TOKEN + 1} tokens so far)"
    minutes = int(time.monotonic() - builder.grew_at) // 60
    return "Waiting for the model's first token" + (f" ({minutes} min)" if minutes else "")
