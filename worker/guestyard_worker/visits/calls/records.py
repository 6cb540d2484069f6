"""What the transcript and the events keep of a call. The caller gets all of it, and Redis only so much."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json

from guestyard.store.attempt import Attempt
from guestyard.store.calls import INLINE_BYTES
from guestyard.types.calls import EXACT_TOOLS, CallRequest, CallResult, Input
from guestyard.types.masks import Masks
from guestyard.types.text import clip, one_line
from guestyard.types.transcript import Call, Entry, Result
from guestyard_vmpool.guest import CallKey

# Once a job's calls have put so much in Redis, each further one is recorded briefly.
FULL_RECORD_BYTES = 8 * 2**20
BRIEF_BYTES = 400
MAX_ARGUMENTS = 10


def room_for_a_call(attempt: Attempt) -> int:
    """About how many bytes its arguments may take, and likewise its output and its answer."""
    return INLINE_BYTES if attempt.call_bytes < FULL_RECORD_BYTES else BRIEF_BYTES


def size_of(entries: Iterable[Entry]) -> int:
    return sum(len(to_json(entry)) for entry in entries)


def recorded_call(key: CallKey, request: CallRequest, masks: Masks, room: int) -> Call:
    """Whoever has a link sees it. So it holds no variable's value, and no input, which may be encoded."""
    shown: dict[str, Any] = dict(list(request.arguments.items())[:MAX_ARGUMENTS])
    if request.name in EXACT_TOOLS and shown.get("input"):
        given = Input.model_construct(**shown["input"])
        shown["input"] = "an upload" if given.upload else f"{given.size()} bytes"
    if request.name in EXACT_TOOLS and shown.get("env"):
        shown["env"] = list(shown["env"])
    shown = {one_line(name, 40): value for name, value in masks.hide(shown).items()}
    # The long ones share the room.
    share = room // max(sum(len(to_json(value)) > room // MAX_ARGUMENTS for value in shown.values()), 1)
    shown = {name: _clipped(value, share) for name, value in shown.items()}
    return Call(call_id=key.id, name=request.name, arguments=shown, generation=key.generation)


def recorded_result(answer: CallResult, room: int) -> Result:
    fields = answer.model_dump(include={"call_id", "status", "exit_code", "seconds"})
    return Result(**fields, output=_clipped(answer.output, room))


def _clipped(value: Any, room: int) -> Any:
    if len(to_json(value)) <= room:
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # In JSON, a character takes up to six bytes.
    tries = (clip(text, room // width) for width in (1, 2, 3))
    return next((each for each in tries if len(to_json(each)) <= room * 1.25), clip(text, room // 6))
