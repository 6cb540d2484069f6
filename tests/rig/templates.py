"""What real chat templates and hosted APIs demand of a request, in our own words."""

import re
from itertools import pairwise


def check_shape(messages):
    system, *rest = messages
    assert system["role"] == "system"
    assert rest[-1]["role"] in ("user", "tool")
    # Mistral: tool traffic aside, the user and the assistant take turns.
    turns = [m["role"] for m in rest if m["role"] != "tool" and not m.get("tool_calls")]
    assert turns == [("user", "assistant")[number % 2] for number in range(len(turns))]
    for before, message in pairwise(messages):
        assert (before["role"], message["role"]) not in [("tool", "user"), ("assistant", "assistant")]
    # All: each call has its result right after it, and no message is empty.
    unanswered = []
    for message in rest:
        if message["role"] == "tool":
            assert message["tool_call_id"] == unanswered.pop(0)
        else:
            assert not unanswered
            unanswered = [call["id"] for call in message.get("tool_calls", ())]
            assert message["content"] or unanswered
    assert not unanswered


def check_ids(messages, own):
    """Mistral: an id that the server did not make itself has nine letters or digits."""
    for message in messages:
        ids = [call["id"] for call in message.get("tool_calls", ())]
        foreign = [each for each in ids if not each.startswith(own)]
        assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in foreign)
        # Llama 3: one call to a message.
        assert len(ids) <= 1 or not foreign


def texts(messages):
    blocks = [
        block.get("text", "")
        for m in messages
        for block in (m["content"] if isinstance(m["content"], list) else [{"text": m["content"]}])
    ]
    return "\n".join(blocks)


def as_a_thinking_model_reads(messages):
    """Qwen3 and others: reasoning is kept only after the last user message."""
    last = max(number for number, m in enumerate(messages) if m["role"] == "user")
    return "".join(
        f"<{m['role']}>{m.get('reasoning_content', '') if number > last else ''}{m.get('tool_calls', '')}"
        + texts([m])
        for number, m in enumerate(messages)
    )
