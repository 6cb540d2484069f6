"""Keeps a model from replacing a file that it has asked to read in the same reply, and so has not seen."""

from guestyard.types.transcript import Reply
from guestyard_worker.tools.files import ReadFile, WriteFile

_PROBLEM = "Nothing was written: you had not yet seen what this file holds. Now that you have, call again."


def without_blind_writes(reply: Reply) -> Reply:
    read, calls = [], []
    for call in reply.calls:
        path = call.arguments.get("path")
        if call.name == ReadFile.name:
            read.append(path)
        is_blind = call.name == WriteFile.name and path in read and call.arguments.get("append") is not True
        calls.append(call.model_copy(update={"problem": call.problem or _PROBLEM}) if is_blind else call)
    return reply.model_copy(update={"calls": calls})
