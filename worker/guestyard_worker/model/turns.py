"""Gives a conversation the one shape that all chat templates accept.

    system, user, (assistant with calls, its tool results)*, assistant, user, ...

Mistral's templates demand that user messages and assistant messages without calls alternate, whatever tool
traffic lies between. Those of thinking models drop all reasoning before the last user message, which voids
the server's cache, so the service's own notes go at the end of a tool result wherever there is one.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from guestyard_worker.model.extras import blank_reasoning

Message = dict[str, Any]

# The role of what the service itself tells the model. No server is sent this role.
NOTE = "note"
NOTE_START = "[Note from the system:"
# What stands in for a missing turn of the assistant, and of the user.
ASSISTANT_FILLER = "(working)"
USER_FILLER = "Go on."
# The most that a filler, or the frame around a note, adds to a message.
FRAME_TOKENS = 16


def in_turns(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    """One more message changes at most the last of the result. The first user message never changes."""
    turns: list[Message] = []
    last_reply: Mapping[str, Any] = {}
    for message in messages:
        if message["role"] in ("user", NOTE):
            _add_said(turns, message, last_reply)
            continue
        if message["role"] == "assistant":
            last_reply = message
            if not turns or turns[-1]["role"] not in ("user", "tool"):
                turns.append({"role": "user", "content": USER_FILLER})
        turns.append(dict(message))
    return turns


def _add_said(turns: list[Message], message: Mapping[str, Any], last_reply: Mapping[str, Any]) -> None:
    before, content = turns[-1]["role"] if turns else None, message["content"]
    if before == "tool" and message["role"] == NOTE:
        turns[-1]["content"] += f"\n\n{NOTE_START} {content}]"
    elif before == "user" and _follows_a_reply(turns):
        turns[-1]["content"] = _joined(turns[-1]["content"], content)
    else:
        if before in ("user", "tool"):
            turns.append(blank_reasoning(last_reply) | {"role": "assistant", "content": ASSISTANT_FILLER})
        turns.append({"role": "user", "content": content})


def _follows_a_reply(turns: list[Message]) -> bool:
    return len(turns) > 1 and turns[-2]["role"] == "assistant"


def _joined(first: str | list[Message], second: str | list[Message]) -> str | list[Message]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_blocks(first), *_blocks(second)]


def _blocks(content: str | list[Message]) -> list[Message]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
