"""Each check passes a sound history, and names what is wrong with a spoiled one."""

import math

import pytest

from guestyard.types.jobs import Reason
from tests.chaos import caps
from tests.chaos.history import History
from tests.chaos.layout import Layout
from tests.chaos.promises import broken
from tests.chaos.workload import UNUSED_SECONDS, written_by

STAMP, REPORT, OTHER = "s0-aaaaaaaa", "s1-bbbbbbbb", "s0-cccccccc"
ENDING = {"state": "done", "reason": "completed", "report": REPORT}
VIEW = {"job": 1, "id": "f00d", "guest": {"id": "g1", "state": "stopped"}, "release_url": "url", **ENDING}
WORK = [f"log: 1 {STAMP}", f"job-1-{STAMP}: {STAMP}"]
OTHER_WORK = [f"log: 1 {OTHER}", f"job-1-{OTHER}: {OTHER}"]
CALL, SECOND_CALL = "call-dddddddd", "call-eeeeeeee"
QUESTION = {"id": "q", "kind": "ask"}


@pytest.fixture
def history():
    """One job, which runs one command, saves, asks, reads one message and publishes."""
    events = [
        {"id": 1, "type": "tool_call", "call_id": "c", "name": "shell", "arguments": {"command": STAMP}},
        {"id": 2, "type": "tool_result", "call_id": "c", "status": "ok", "output": STAMP},
        {"id": 3, "type": "saved", "commit": "c1", "message": "Do it"},
        {"id": 4, "type": "question", "question": QUESTION},
        {"id": 5, "type": "state", "at": 10, **ENDING},
    ]
    made = History()
    made.add("caps", at=0, deployment=1, instances={"north": 1}, images={"common": 1}, owner=1, project=1)
    wanted = {"project": "site", "image": "common", "model": "default", "keep": "never", "is_manual": False}
    made.add("submitted", at=0.5, job=1, owner="ann", writes=True, hooked=True, **wanted)
    made.add("made", at=1, vm="a", name="gy-d-g1", instance="north", image="common")
    for at, kind in ((2, "on"), (8, "off"), (9, "gone")):
        made.add(kind, at=at, vm="a")
    made.add("asked", at=2, job=1, model="default", earlier=[], notes=[], stamp=STAMP)
    for at, kind in ((3, "began"), (4, "ended")):
        made.add(kind, at=at, job=1, stamp=STAMP, vm="a")
    made.add("told", at=4, job=1, note="note-1")
    made.add("asked", at=5, job=1, model="default", earlier=[STAMP], notes=["note-1"], stamp=REPORT)
    for event in events:
        made.add("event", at=10, job=1, event=event)
    made.add("seen", at=11, **VIEW)
    made.add("answered", at=6, job=1, question="q")
    made.add("reviewed", at=12, job=1, events=events, replies=[STAMP, REPORT])
    made.add("files", began=13, at=14, job=1, state="done", guest="g1", note=None, work=WORK)
    made.add("head", began=15, at=16, owner="ann", project="site", commits=["c1"], work=WORK)
    for number, news in enumerate(("the question q", f"the ending done, done, completed: {REPORT}")):
        made.add(
            "webhook", at=17, id=f"m{number}", is_signed=True, is_taken=True, key="ann", job=1, says=news
        )
    made.add("listed", at=18, **VIEW)
    made.add("release", at=19, url="url", text="Job f00d", assets=1)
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


def all_of(*changes):
    return lambda history: [change(history) for change in changes]


def added(kind, **fields):
    return lambda history: history.add(kind, **fields)


def ends(reason, report=REPORT):
    return changed("seen", state="failed", reason=reason, report=report)


def fault(name, since=1, until=5):
    return added("fault", at=since, name=name, since=since, until=until)


def restored(snapshot_at):
    return all_of(added("snapshot", at=snapshot_at), added("restore", at=20))


def lowered(*slots):
    """The deployment's cap goes from 2 to 1 while it has these slots. Then a second guest is made."""
    return all_of(
        changed("caps", deployment=2),
        again("caps", at=4, deployment=1),
        added("slots", at=5, ids=slots),
        again("made", at=6, vm="b", name="gy-d-g2", instance="south"),
        lambda history: [caps.instances.update(south=1) for caps in history.of("caps")],
    )


def called(status="ok", output=CALL, *, marks=("began", "ended"), stamp=CALL, since=5, problem=None):
    """The owner makes a call. If it ends, what it wrote is saved."""

    def change(history):
        history.add("calling", at=since, job=1, stamp=stamp)
        for kind in marks:
            history.add(kind, at=since + 0.1, job=1, stamp=stamp, vm="a")
        answer = {"status": status, "output": output, "problem": problem}
        history.add("called", at=since + 0.5, job=1, stamp=stamp, since=since, **answer)
        for read in history.of("files", "head") if "ended" in marks else ():
            read.work = [*read.work, *written_by(1, stamp)]

    return change


def kept(**changes):
    """Its question was that of a kept job."""
    fields = {"question": "q", "asked_at": 5.5, "ending": list(ENDING.values()), "work": WORK} | changes
    return all_of(changed("submitted", keep="always"), added("kept", at=6, job=1, **fields))


def sent_back(history):
    """Its watcher saw the same events."""
    events = history.of("reviewed")[0].events
    events[2:4] = [events[3] | {"id": 3}, {"id": 4, "type": "message"}]
    for record, event in zip(history.of("event"), events, strict=True):
        record.event = event


LATER = {"began": 21, "at": 22}
SILENT = "5 attempts in a row ended without a step. The last: its worker went silent."
NO_MODEL = "The worker's settings have no [models.new-1]."
KEPT_OUT = "Its work stays with the job, and is not in the project."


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
        (again("event"), "promise 7", "[1, 2, 3, 4, 5, 5]"),
        (without("event"), "promise 7", "[2, 3, 4, 5]"),
        (again("release", url="another"), "promise 8", "another"),
        (without("release"), "promise 8", "Gitea has []"),
        (changed("release", assets=2), "promise 8", "2 assets"),
        (added("failed", job=1, errors=["404"]), "promise 1", "failed: ['404']"),
        (changed("files", work=WORK[:1]), "promise 9", "is done, and its files lack ['job-1"),
        (again("files", **LATER, state="failed", work=[]), "promise 9", "files lacked later"),
        (
            all_of(restored(15), again("files", **LATER, state="unknown", work=[])),
            "promise 9",
            "lacked later",
        ),
        (all_of(restored(1), again("files", **LATER, work=[])), "promise 9", "is done, and its files lack"),
        (all_of(restored(1), again("head", **LATER, work=WORK[1:])), "promise 9", "site of ann had ['log"),
        (again("head", **LATER, commits=["c2"]), "promise 9", "had the commits ['c1']"),
        (changed("head", work=[]), "promise 9", "is done, and its project lacks"),
        (changed("head", commits=["c0"]), "promise 9", "saved the commits ['c1']"),
        (changed("files", note=KEPT_OUT), "promise 9", "kept out"),
        *((ends(reason), "promise 10", "no cause") for reason in Reason if reason != "completed"),
        (all_of(added("troubled", job=1), ends("model_error", NO_MODEL)), "promise 10", "no cause"),
        (all_of(fault("worker SIGKILL", 12, 13), ends("crashed", SILENT)), "promise 10", "no cause"),
        (all_of(fault("model hangs"), ends("crashed", SILENT)), "promise 10", "no cause"),
        (changed("asked", model="other"), "promise 10", "got other"),
        (changed("made", image="rare"), "promise 10", "got ['rare']"),
        (lowered("g1"), "promise 10", "the deployment grew to 2"),
        (changed("webhook", is_taken=False), "webhooks", "never took 'the ending"),
        (without("webhook"), "webhooks", "never took 'the question"),
        (changed("webhook", is_signed=False), "webhooks", "wrong signature"),
        (changed("webhook", key="bob"), "webhooks", "the key bob"),
        (again("webhook", id="m3", says="the ending failed"), "webhooks", "never had"),
        (changed("submitted", hooked=False), "webhooks", "never had"),
        (changed("webhook", id="m0"), "webhooks", "the id m0 was used for"),
        (again("webhook", id="m3"), "webhooks", "under the ids"),
        (again("webhook", id="m3", says="the question q"), "webhooks", "under the ids"),
        (
            all_of(restored(1), again("ended", at=21, stamp=OTHER), again("files", **LATER)),
            "promise 9",
            "is done",
        ),
        (called(marks=["began", "ended"] * 2), "promise 4", f"ran the command {CALL} 2 times"),
        (all_of(called(), without("called")), "promise 4", "never answered"),
        (called(marks=["began"]), "promise 4", "ended 0 times"),
        (called(output=SECOND_CALL), "promise 4", f"got ok, '{SECOND_CALL}'"),
        (called("refused", ""), "promise 4", "yet it ran"),
        (called("cancelled", "Nothing ran."), "promise 4", "yet it ran"),
        (called("interrupted", ""), "promise 4", "nothing had harmed"),
        (
            all_of(called("interrupted", "", problem="job_ended", stamp=SECOND_CALL, since=4), called()),
            "promise 4",
            "yet the job went on",
        ),
        (
            all_of(
                called("refused", "It is ending or over.", marks=[], stamp=SECOND_CALL, since=4), called()
            ),
            "promise 4",
            "yet the job went on",
        ),
        (all_of(called(), changed("files", work=WORK)), "promise 9", "what its owner's calls wrote"),
        (all_of(called(), changed("files", work=WORK, note="Lost.")), "promise 9", "owner's calls wrote"),
        (all_of(kept(), called(), changed("files", work=WORK)), "promise 9", "owner's calls wrote"),
        (kept(work=[]), "promise 9", "is kept as done, and its files lack"),
        (kept(ending=["failed", "model_error", REPORT]), "promise 1", "was kept to end as"),
        (all_of(kept(), called()), "promise 10", "ended for disuse 6.0 s after"),
        (all_of(changed("submitted", is_manual=True), called(), ends("idle")), "promise 10", "for disuse"),
        (changed("asked", notes=[]), "messages", "never read"),
        (changed("asked", notes=["note-1"] * 2), "messages", "twice"),
    ],
)
def test_a_spoiled_history_is_found_out(history, spoil, name, words):
    spoil(history)
    assert any(finding.startswith(name) and words in finding for finding in broken(history))


@pytest.mark.parametrize(
    "change",
    [
        lowered("g1", "g2"),
        called(),
        called("refused", "", marks=[]),
        called("interrupted", "", marks=["began"], problem="job_ended"),
        all_of(added("harmed", vm="a"), called("interrupted", "", marks=["began"])),
        all_of(kept(), called(since=11 - UNUSED_SECONDS)),
        all_of(kept(), called(), added("cancelling", job=1), changed("files", work=WORK, note="Lost.")),
        all_of(kept(ending=["failed", "model_error", REPORT], work=[]), sent_back),
        all_of(restored(13.5), again("files", **LATER, state="unknown", work=[])),
        all_of(restored(1), again("files", **LATER, note=KEPT_OUT)),
        all_of(restored(1), again("began", at=21)),
        again("webhook", is_taken=False),
        all_of(restored(1), again("ended", at=21, stamp=OTHER), again("files", **LATER, work=OTHER_WORK)),
    ],
)
def test_what_the_docs_allow_is_no_breach(history, change):
    change(history)
    assert broken(history) == []


@pytest.mark.parametrize(
    ("cause", "ending"),
    [
        (added("troubled", job=1), ends("model_error")),
        (added("harmed", vm="a"), ends("save_failed")),
        (changed("submitted", is_manual=True), ends("idle")),
        (without("answered"), ends("unanswered")),
        (fault("worker SIGKILL"), ends("crashed", SILENT)),
    ],
)
def test_a_job_may_fail_for_what_was_done_to_it(history, cause, ending):
    all_of(cause, ending)(history)
    assert not [finding for finding in broken(history) if finding.startswith("promise 10")]


def test_a_question_that_opens_again_may_have_a_second_webhook(history):
    again("event", event={"id": 9, "type": "question", "question": QUESTION})(history)
    again("webhook", id="m3", says="the question q")(history)
    assert not [finding for finding in broken(history) if finding.startswith("webhooks")]


def test_the_default_seeds_have_every_layout():
    assert len({Layout.of(seed) for seed in range(1, 21)}) == 3 * 2 * 2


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
    changed("webhook", says=f"the ending done, done, completed: {report}")(history)
    assert broken(history) == []


@pytest.mark.parametrize(("back_at", "is_breach"), [(12, True), (30, False)])
def test_a_replaced_cap_may_return_only_while_no_process_has_the_new_settings(back_at, is_breach):
    history = History()
    for at, cap in ((0, 2), (1, 1)):
        history.add("caps", at=at, deployment=cap, instances={"north": 9}, images={}, owner=9, project=1)
    history.add("slots", at=2, ids=[])
    for since, until, edition in ((0, math.inf, 0), (1, 10, 1), (back_at, math.inf, 1)):
        history.add("up", at=since, until=until, edition=edition, can_be_cut_off=False)
    for vm, at in (("early", 3), ("late", 20)):
        history.add("made", at=at, vm=vm, name=f"gy-d-{vm}", instance="north", image="common")
    assert bool(list(caps.replaced_caps_stay_replaced(history))) is is_breach
