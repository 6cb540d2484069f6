"""What the release stored for finished jobs, projects and agents opens whole."""

import asyncio
import itertools
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.rig.basics import until
from tests.rig.deployment import GUESTYARD, clean_environment
from tests.rig.model_server import call, repeat_result, say, shell
from tests.system.upgrade.caller import Caller, assert_holds, files_in
from tests.system.upgrade.cut_off import DoomedRole
from tests.system.upgrade.release import stop

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

FIRST = r"""
mkdir -p src/deep; printf 'one\r\n' > src/a.txt; printf '\0\377' > 'src/deep/é "q" #%.bin'; : > empty
printf '#!/bin/sh\n' > run; chmod +x run; head -c 300000 /dev/urandom > noise; echo 1 > gone
echo .env > .gitignore; echo KEY=1 > .env
"""
SECOND = "echo two >> src/a.txt; rm gone; mv noise src/noise; chmod -x run"
MORE = {"more": (b"more\n", False)}


def stored(yard, project, pattern):
    return sorted(yard.settings.data_dir.glob(f"blobs/*/projects/*/{project}/{pattern}"))


async def test_jobs_projects_uploads_and_agents(release, yard, model):
    old = await release.start(yard)
    alice, author = Caller(yard), Caller(yard, "author")
    upload = await alice.upload("data.csv", b"a,b\n")
    task = model.script(shell(SECOND), call("commit", message="Two"), shell("echo 3 > three"), say("Done."))
    repeated = {"script": "cp data.csv copy.csv", "files": [upload], "labels": {"a": "b"}}
    line = [
        await alice.run(script=FIRST, project="app"),
        await alice.run(task=task, project="app", checks=["test -f three"]),
        await alice.run(script="true", project="app"),
    ]
    alone, idle = await alice.run("key-1", **repeated), await alice.run(script="echo no files")
    failed = (await alice.reaches(await alice.submit(script="echo half > half; exit 3"), "failed"))["id"]
    jobs = [*line, alone, idle, failed]
    records = {job: await alice.record(job) for job in jobs}
    files = {job: await alice.files(job) for job in jobs}
    link = (await alice.get(f"/v1/jobs/{alone}/files"))["files"][0]["url"]
    commits = [each["commit"] for job in line for each in records[job]["events"] if each["type"] == "saved"]
    projects = await alice.projects()

    await author.run(script="echo guide > guide.txt", project="style")
    definition = {"instructions": "Be brief.", "run_as_author": True, "project": "style"}
    agent = (await author.send("PUT", "/v1/agents/helper", json=definition)).json()
    opening = model.script(shell("echo noted > notes.txt"), say("The first answer."))
    turn = await author.post("/v1/agents/helper/runs", message=opening, conversation="c")
    await author.reaches(turn["id"])

    await stop(*old)
    await yard.start()

    assert await alice.projects() == projects
    assert [job["id"] for job in (await alice.get("/v1/jobs"))["jobs"]] == jobs[::-1]
    # Several at once, so that conversions of one job and of one project meet.
    assert await asyncio.gather(*map(alice.files, jobs * 2)) == [files[job] for job in jobs * 2]
    for job in jobs:
        assert_holds(await alice.record(job), records[job])
    assert (await yard.http(None).get(link)).content == b"a,b\n"
    assert await alice.submit("key-1", **repeated) == alone

    for before, job in itertools.pairwise(line):
        assert await alice.patched(files[before], job) == files[job]
    assert await alice.patched({}, failed) == files[failed]
    assert len(commits) == 3
    assert await alice.clone(f"/v1/jobs/{line[0]}/bundle") == (commits[:1], files[line[0]])
    for path in (f"/v1/jobs/{line[1]}/bundle", f"/v1/jobs/{line[2]}/bundle", "/v1/projects/app/bundle"):
        assert await alice.clone(path) == (commits[::-1], files[line[2]])

    for job in (line[0], alone, idle, failed):
        follower = await alice.run(script="echo more > more", follows=job)
        assert await alice.files(follower) == files[job] | MORE
        assert await alice.patched(files[job], follower) == files[job] | MORE
    assert await alice.projects() == projects

    continued = await alice.run(script="mv data.csv more; echo more > more", project="app", files=[upload])
    assert await alice.files(continued) == files[line[2]] | MORE
    history, _ = await alice.clone("/v1/projects/app/bundle")
    assert (history[0], history[-3:]) == (await alice.commit(continued), commits[::-1])
    replay = await alice.reaches((await alice.post(f"/v1/jobs/{alone}/replay"))["id"])
    assert await alice.files(replay["id"]) == files[alone]

    assert_holds(await author.get("/v1/agents/helper"), agent)
    # The model sees the first turn as one reply, and goes on from the step after it.
    model.script(None, shell("cat guide.txt notes.txt"), repeat_result, task=opening)
    turn = await author.post("/v1/agents/helper/runs", message="And now?", conversation="c")
    assert "guide\nnoted" in (await author.reaches(turn["id"]))["report"]
    assert "The first answer." in str(model.requests[-1]["messages"])

    await alice.send("DELETE", "/v1/projects/app")
    assert await alice.projects() == {}
    assert await alice.files(line[2]) == files[line[2]]

    client = yard.client()
    for filters, found in (
        ({"q": "HALF exit"}, failed),
        ({"label": "a=b"}, alone),
        ({"q": "Done."}, line[1]),
    ):
        assert [job.id for job in (await client.jobs(**filters)).jobs] == [found]
    count = len((await client.jobs()).jobs)
    await client.delete(line[1])
    assert await alice.files(line[2]) == files[line[2]]
    (used,) = (await client.usage()).owners
    assert (used.jobs, used.total_tokens > 0) == (count, True)
    for owner in ("alice", "author"):
        await yard.client("admin").forget(owner)
    assert [path for path in yard.settings.data_dir.glob("blobs/**/*") if path.is_file()] == []


async def test_a_task_is_replayed_as_the_file_tools_of_the_release_ran_it(release, yard, model):
    old, alice = await release.start(yard), Caller(yard)
    task = model.script(
        shell(r"printf 'a\r\n' > crlf; printf 'K\366ln 1\n' > legacy; echo one > log", cwd="ignored"),
        call("read_file", path="legacy", limit="all"),
        call("edit_file", path="legacy", old="1", new="2"),
        call("write_file", path="crlf", content="b\n"),
        call("write_file", path="log", content="two\n", append=True),
        say("Done."),
    )
    job = await alice.run(task=task)
    await stop(*old)
    await yard.start()

    replay = await alice.reaches((await alice.post(f"/v1/jobs/{job}/replay"))["id"])
    written = {"crlf": (b"b\n", False), "legacy": (b"K\xf6ln 2\n", False), "log": (b"two\n", False)}
    assert await alice.files(replay["id"]) == await alice.files(job) == written


async def test_a_project_whose_worker_died_in_the_middle_of_a_save(release, yard):
    old, alice, first_files, commits = await release.start(yard), Caller(yard), {}, {}
    for project in ("taken", "lost"):
        commits[project] = [await alice.commit(await alice.run(script="echo 1 > a", project=project))]
        first_files |= {file: file.read_bytes() for file in stored(yard, project, "*")}
        commits[project].append(await alice.commit(await alice.run(script="echo 2 > a", project=project)))
    await stop(*old)
    # Both have the second bundle and no mark for it. Redis had taken only one of the two saves.
    [taken], [lost] = stored(yard, "taken", "*.head"), stored(yard, "lost", "*.head")
    await yard.redis.hset(yard.key("heads"), "alice/taken", taken.stem)
    for file, content in first_files.items():
        file.write_bytes(content)
    taken.unlink()
    lost.unlink()

    await yard.start()

    assert await alice.projects() == {"taken": commits["taken"][1], "lost": commits["lost"][0]}
    for project, content, kept in (("taken", b"2\n", 2), ("lost", b"1\n", 1)):
        job = await alice.run(script="echo more > more", project=project)
        history = [await alice.commit(job), *reversed(commits[project][:kept])]
        assert await alice.clone(f"/v1/projects/{project}/bundle") == (
            history,
            {"a": (content, False)} | MORE,
        )


async def test_a_conversion_that_is_killed_before_each_of_its_writes(release, yard):
    old, alice = await release.start(yard), Caller(yard)

    async def two_jobs(project):
        first = await alice.run(script="echo 1 > a; echo 1 > b", project=project)
        second = await alice.run(script="echo 2 > a", project=project)
        return second, [await alice.commit(second), await alice.commit(first)]

    # Each cut gets a project that nothing has touched yet.
    names = [f"p{number}" for number in range(1, 25)]
    made = dict(zip(names, await asyncio.gather(*map(two_jobs, names)), strict=True))
    await stop(*old)

    api = DoomedRole(yard, "api", range(1, len(names) + 1))
    for write, (job, _) in enumerate(made.values(), 1):
        await until(lambda write=write: len(api.records("api_started")) == write, 60, "the API to start")
        with suppress(httpx.TransportError):
            await alice.files(job)
            break
    api.kill()
    assert 5 < write < len(made), "The cuts must cover a whole conversion."

    await yard.start()
    before = {"a": (b"1\n", False), "b": (b"1\n", False)}
    after = before | {"a": (b"2\n", False)}
    assert await alice.projects() == {project: commits[0] for project, (_, commits) in made.items()}

    async def check(project):
        job, commits = made[project]
        assert await alice.files(job) == await alice.patched(before, job) == after
        assert await alice.clone(f"/v1/jobs/{job}/bundle") == (commits, after)
        commit = await alice.commit(await alice.run(script="echo more > more", project=project))
        assert await alice.clone(f"/v1/projects/{project}/bundle") == ([commit, *commits], after | MORE)
        assert not stored(yard, project, "*.bundle")

    await asyncio.gather(*map(check, names[:write]))


def test_the_project_of_an_embedded_run(release, tmp_path):
    def run(guestyard, script, *options):
        command = [*guestyard, "run", "--project", "notes", "--script", "-", *options]
        done = subprocess.run(
            command, input=script, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    run([release.guestyard], FIRST)
    run([release.guestyard], SECOND, "--out", "before")
    run(GUESTYARD, "echo more > more")
    run(GUESTYARD, "true", "--out", "after")

    assert files_in(tmp_path / "after") == files_in(tmp_path / "before") | MORE
