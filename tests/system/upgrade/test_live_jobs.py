"""Jobs that the release began end with all their work, in the guests that it gave them."""

import os
import signal

import pytest

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import call, say, shell
from tests.system.upgrade.caller import Caller
from tests.system.upgrade.cut_off import DoomedRole
from tests.system.upgrade.release import stop

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

START = "echo kept > kept; echo old > changed; echo old > deleted"
SAVED = "echo saved > saved; echo saved > undone"
UNSAVED = "echo ran >> runs; echo new > changed; rm deleted undone"


class Sleeper:
    """A command that runs in a sandbox until the test ends it."""

    def __init__(self):
        command, self._marker = unique_sleep()
        self.then_work = f"{command}; echo after > after"

    async def started(self):
        [self._pid] = await until(lambda: processes_with(f"sleep\0{self._marker}"))

    def end(self):
        os.kill(self._pid, signal.SIGKILL)


def files(**texts):
    return {name: (f"{text}\n".encode(), False) for name, text in texts.items()}


@pytest.mark.parametrize("cuts", [(), (3, 12, 21)], ids=["undisturbed", "new workers are killed"])
async def test_queued_waiting_and_running_jobs_go_on(release, yard, model, cuts):
    yard.configure(worker={"lease_seconds": 3}, limits={"guests_per_owner": 8})
    old, alice = await release.start(yard), Caller(yard)
    upload = await alice.upload("input", b"input\n")
    first = {name: await alice.run(script=START, project=name) for name in ("running", "asking", "fresh")}
    sleepers, background = [Sleeper() for _ in range(3)], Sleeper()
    save = [shell(SAVED), call("commit", message="Save some")]
    steps = [*save, shell(f"{UNSAVED}; {sleepers[0].then_work}"), say("Done.")]
    running = await alice.submit(task=model.script(*steps), project="running")
    steps = [*save, shell(f"{UNSAVED}; ({background.then_work}) &"), call("ask_user", question="Which?")]
    steps += [shell("until [ -s after ]; do sleep 0.1; done"), say("Done.")]
    asking = await alice.submit(task=model.script(*steps), project="asking")
    # This one has saved nothing of its own yet, and the next has no save at all.
    fresh = await alice.submit(script=f"{SAVED}; {UNSAVED}; {sleepers[1].then_work}", project="fresh")
    alone = await alice.submit(script=f"echo ran >> runs; {sleepers[2].then_work}", files=[upload])
    queued = await alice.submit("key-1", script="cp after seen", project="running", files=[upload])
    unconfirmed = await alice.submit(script="echo ran >> runs", confirm="required")
    for sleeper in (*sleepers, background):
        await sleeper.started()
    question = (await alice.reaches(asking, "waiting"))["question"]
    # What follows it comes after the save that was made for the question.
    background.end()
    commits = {job: await alice.commit(job) for job in (*first.values(), running, asking, fresh)}
    guests = {
        job: (await alice.get(f"/v1/jobs/{job}"))["guest"]["id"] for job in (running, asking, fresh, alone)
    }
    await alice.reaches(queued, "queued")

    await stop(*old)
    await yard.start_api()
    assert await alice.submit("key-1", script="cp after seen", project="running", files=[upload]) == queued
    await alice.post(f"/v1/jobs/{asking}/answer", question_id=question["id"], text="That one.")
    confirmation = (await alice.get(f"/v1/jobs/{unconfirmed}"))["question"]
    await alice.post(f"/v1/jobs/{unconfirmed}/answer", question_id=confirmation["id"], decision="run")
    if cuts:
        sleepers.pop(0).end()
        assert await DoomedRole(yard, "worker", cuts).exited() == 0
    await yard.start_worker()
    for sleeper in sleepers:
        sleeper.end()

    start = files(kept="kept", changed="old", deleted="old")
    work = files(kept="kept", changed="new", saved="saved", runs="ran")
    expected = {
        running: work | files(after="after"),
        asking: work | files(after="after"),
        fresh: work | files(after="after"),
        alone: files(input="input", runs="ran", after="after"),
        queued: work | files(after="after", seen="after", input="input"),
        unconfirmed: files(runs="ran"),
    }
    for job, content in expected.items():
        ended = await alice.reaches(job)
        assert (await alice.files(job), ended["files_note"]) == (content, None)
        assert ended["guest"]["id"] == guests.get(job, ended["guest"]["id"])
    assert "That one." in str(await alice.get(f"/v1/jobs/{asking}/transcript"))
    for project, job, last in (
        ("running", running, queued),
        ("asking", asking, asking),
        ("fresh", fresh, fresh),
    ):
        assert await alice.patched(start, job) == expected[job]
        history, content = await alice.clone(f"/v1/projects/{project}/bundle")
        assert (history[0], content) == (await alice.commit(last), expected[last])
        assert {commits[first[project]], commits[job]} <= set(history)
    await yard.settles()


async def test_guests_of_the_release_keep_what_only_this_version_saves(release, yard):
    yard.configure(instances={"local": sandboxes(4, ubuntu={"warm": 1})})
    old, alice, sleeper = await release.start(yard), Caller(yard), Sleeper()
    work = (
        "ln -s a link; mkdir empty; git init -q; git add .; git -c user.name=A -c user.email=a commit -m Mine"
    )
    running = await alice.submit(script=f"{work}; {sleeper.then_work}")
    await sleeper.started()

    async def has_a_warm_guest():
        return any(guest["state"] == "warm" for guest in (await alice.get("/v1/pool"))["guests"])

    await until(has_a_warm_guest)
    await stop(*old)
    await yard.start()
    in_warm_guest = await alice.run(script=work)
    sleeper.end()

    for job in (in_warm_guest, running):
        await alice.reaches(job)
        look = await alice.run(script="readlink link; git log --format=%s; ls -d empty", follows=job)
        assert (await alice.reaches(look))["report"].split() == ["a", "Mine", "empty"]
