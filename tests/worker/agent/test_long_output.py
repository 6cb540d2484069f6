import re

import pytest

from guestyard.types.text import clip, gap
from tests.rig.model_server import say, shell
from tests.worker.agent.rig import said

NOTE = re.compile(r"\n\[\.\.\. (\d+) (?:bytes|characters) left out \.\.\.\]\n")


def accounted_for(text, size=len):
    return size(NOTE.sub("", text)) + sum(map(int, NOTE.findall(text)))


def in_bytes(text):
    return len(text.encode())


@pytest.mark.parametrize("first", [0, 30, 100, 299])
def test_a_text_that_is_cut_twice_accounts_for_every_character(first):
    once = clip("é" * 300, first)
    assert {accounted_for(clip(once, limit)) for limit in range(len(once) + 1)} == {300}


@pytest.mark.parametrize(("head", "tail"), [(5, 200), (200, 5), (50, 150)])
def test_a_cut_that_takes_in_missing_bytes_counts_in_bytes(head, tail):
    text = "é" * head + gap(1000, "bytes") + "é" * tail
    cuts = [clip(text, limit) for limit in range(len(text))]

    assert {accounted_for(cut, in_bytes) for cut in cuts if "characters" not in cut} == {
        1000 + 2 * (head + tail)
    }
    assert all(gap(1000, "bytes") in cut for cut in cuts if "characters" in cut)


@pytest.mark.slow
async def test_the_report_the_events_and_the_model_are_told_how_much_output_is_missing(yard, model):
    command, size = "seq 200000; printf end", sum(len(f"{n}\n") for n in range(1, 200_001)) + 3
    script = await yard.run(script=command)
    await yard.run(model.script(shell(command), say("Counted.")))

    (event,) = await yard.events(script, "tool_result")
    cut, _, where = said(model.requests[-1], "tool")[0].rpartition("\n")
    assert where.startswith("[The whole output is in ")
    texts = [script.report, event["output"], cut]
    assert [accounted_for(text) for text in texts] == [size] * 3
