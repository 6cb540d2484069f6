"""Whatever a transcript holds, and wherever a prompt falls in it, its requests have one shape."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guestyard.types.transcript import GUIDED, Compaction, Prompt, Reply, Result, Screenshot, ToolCall
from guestyard_worker.agent.messages import Messages
from guestyard_worker.model.turns import in_turns
from tests.rig.templates import as_a_thinking_model_reads, check_ids, check_shape, texts
from tests.system.properties.seeded import examples

topics = st.lists(
    st.sampled_from(["message", "plan_approval", "time", "revise", "of a later version"]), max_size=2
)
# A step: whether the server gave its calls ids, what comes before and after each result, and what ends it.
steps = st.tuples(st.booleans(), st.lists(st.tuples(topics, st.booleans()), max_size=3), topics)
histories = st.lists(st.sampled_from(["user", "assistant"]), max_size=4)


def draw_entries(entries, step):
    has_ids, after_calls, ending = step

    def say(topics):
        for topic in topics:
            entries.append(Prompt(role="user", topic=topic, text=f"Words {len(entries)}."))

    calls = [
        ToolCall(name="shell", arguments={}, model_call_id=f"own-{n}" if has_ids else None)
        for n in range(len(after_calls))
    ]
    entries.append(Reply(model="m", calls=calls, extra={"reasoning_content": "Hm."}))
    for call, (between, looks) in zip(calls, after_calls, strict=True):
        say(between)
        entries.append(Result(call_id=call.id, status="ok", output=f"Words {len(entries)}."))
        if looks:
            sizes = dict.fromkeys(("width", "height", "screen_width", "screen_height"), 8)
            entries.append(Screenshot(screenshot_id="png", call_id=call.id, **sizes))
    # A reply with no call either ends the job or is answered.
    say(ending or ["no_answer"] * (not calls))


@pytest.mark.slow
@examples(100)
@given(histories, topics, st.lists(steps, max_size=5), st.sampled_from([None, GUIDED]))
def test_roles_alternate_nothing_is_lost_and_each_request_extends_the_last(history, early, drawn, mark):
    entries = [Prompt(role="system", text="Work.", mark=mark)]
    entries += [Prompt(role=role, topic="history", text=f"Past {n}.") for n, role in enumerate(history)]
    entries += [Prompt(role="user", topic=topic, text=f"First {topic}.") for topic in ["task", *early]]
    messages = Messages(Compaction(model="m", result_tokens=100), True, {})
    before = in_turns(part.message for part in messages.parts(entries))
    check_shape(before)

    for step in drawn:
        draw_entries(entries, step)
        request = in_turns(part.message for part in messages.parts(entries))
        check_shape(request)
        check_ids(request, own="own-")
        assert request[: len(before)] == before
        if all(message["role"] != "user" for message in request[len(before) :]):
            assert as_a_thinking_model_reads(request).startswith(as_a_thinking_model_reads(before))
        before = request

    said, by_user = texts(before), texts([m for m in before if m["role"] == "user"])
    for entry in entries:
        if isinstance(entry, Result):
            assert entry.output in said
        elif isinstance(entry, Prompt):
            assert entry.text in (by_user if entry.topic in ("message", "plan_approval") else said)
