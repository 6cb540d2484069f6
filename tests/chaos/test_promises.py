"""Each check passes a sound history, and names what is wrong with a spoiled one."""

import pytest

from tests.chaos.history import History
from tests.chaos.promises import broken

STAMP, REPORT, OTHER = "s0-aaaaaaaa", "s1-bbbbbbbb", "s0-cccccccc"
ENDING = {"state": "done", "reason": "completed", "report": REPORT}
VIEW = {"job": 1, "id": "f00d", "guest": {"id": "g1", "state": "stopped"}, "release_url": "url", **ENDING}


@pytest.fixture
def history():
    """One job, which runs one command, reads one message and publishes."""
    events = [
        {"id": 1, "type": "tool_call", "call_id": "c", "name": "shell", "arguments": {"command": STAMP}},
        {"id": 2, "type": "tool_result", "call_id": "c", "status": "ok", "output": STAMP},
        {"id": 3, "type": "state", "at": 10, **ENDING},
    ]
    made = History()
    made.add("caps", deployment=1, instance=1, image={"common": 1}, owner=1, project=1)
    made.add("submitted", job=1, owner="ann", project="site")
    made.add("made", at=1, vm="a", name="gy-d-g1", instance="north", image="common")
    for at, kind in ((2, "on"), (8, "off"), (9, "gone")):
        made.add(kind, at=at, vm="a")
    made.add("asked", job=1, earlier=[], notes=[], stamp=STAMP)
    for at, kind in ((3, "began"), (4, "ended")):
        made.add(kind, at=at, job=1, stamp=STAMP, vm="a")
    made.add("told", job=1, note="note-1")
    made.add("asked", job=1, earlier=[STAMP], notes=["note-1"], stamp=REPORT)
    for event in events:
        made.add("event", job=1, event=event)
    made.add("seen", at=11, **VIEW)
    made.add("reviewed", job=1, events=events, replies=[STAMP, REPORT])
    made.add("listed", **VIEW)
    made.add("release", url="url", text="Job f00d", assets=1)
    return made


def again(kind, **changes):
    return lambda history: history.add(**vars(history.of(kind)[-1]) | changes)


def changed(kind, **changes):
    return lambda history: vars(history.of(kind)[-1]).update(changes)


def without(kind):
    return lambda history: history.records.remove(history.of(kind)[0])


def result_twice(history):
    events = history.of("reviewed")[0].events
    events.insert(1, events[1])


def interrupted(history):
    history.of("event")[1].event["status"] = "interrupted"


def test_a_sound_history_breaks_nothing(history):
    assert broken(history) == []


@pytest.mark.parametrize(
    ("spoil", "name", "words"),
    [
        (without("reviewed"), "promise 1", "never seen to end"),
        (again("listed", id="beef"), "promise 1", "submitted once"),
        (again("seen", state="failed"), "promise 1", "endings"),
        (changed("listed", reason="user"), "promise 1", "nobody cancelled"),
        (again("made", vm="b", at=8.5), "promise 2", "the deployment had 2"),
        (again("made", vm="b", at=8.5), "promise 2", "the instance north had 2"),
        (again("made", vm="b", at=8.5), "promise 2", "the image common at north had 2"),
        (again("began", vm="b"), "promise 2", "ann had 2"),
        (again("began", vm="b"), "promise 2", "the project site of ann had 2"),
        (again("began", job=2), "promise 3", "served the jobs"),
        (again("began", stamp=OTHER), "promise 3", "two replies"),
        (changed("reviewed", replies=[STAMP, OTHER, REPORT]), "promise 3", "step s0 recorded 2 times"),
        (result_twice, "promise 3", "tool_result c recorded 2 times"),
        (again("began"), "promise 4", "2 times"),
        (without("ended"), "promise 4", "ended 0 times"),
        (interrupted, "promise 4", "interrupted in a guest that nothing had harmed"),
        (again("began", vm="b"), "promise 4", "in the VMs"),
        (changed("listed", reason="guest_lost"), "promise 4", "lost a guest"),
        (changed("reviewed", replies=[REPORT]), "promise 4", "transcript has lost"),
        (changed("off", at=12), "promise 5", "still ran"),
        (again("on", at=12), "promise 5", "still ran"),
        (lambda history: history.add("left_over", what="the key k"), "promise 6", "the key k"),
        (again("event"), "promise 7", "[1, 2, 3, 3]"),
        (without("event"), "promise 7", "[2, 3]"),
        (again("release", url="another"), "promise 8", "another"),
        (without("release"), "promise 8", "Gitea has []"),
        (changed("release", assets=2), "promise 8", "2 assets"),
        (changed("asked", notes=[]), "messages", "never read"),
        (changed("asked", notes=["note-1"] * 2), "messages", "twice"),
    ],
)
def test_a_spoiled_history_is_found_out(history, spoil, name, words):
    spoil(history)
    assert any(finding.startswith(name) and words in finding for finding in broken(history))


def test_a_job_may_end_before_its_guest_is_off_if_it_says_so(history):
    changed("off", at=12)(history)
    changed("seen", guest={"id": "g1", "state": "stop_pending"})(history)
    assert broken(history) == []


def test_a_message_may_go_unread_if_the_report_says_so(history):
    changed("asked", notes=[])(history)
    report = f"{REPORT}\n\nThe job ended before the agent had read the owner's last message."
    for view in history.of("seen", "listed"):
        view.report = report
    history.of("event")[-1].event["report"] = report
    assert broken(history) == []
