"""Publishing, against a real Gitea."""

import base64
import signal
import time
from contextlib import aclosing, suppress
from pathlib import Path

import pytest

from guestyard.settings import Settings
from guestyard.settings.gitea import GiteaSettings
from guestyard.store.follow_ups import TRY_SECONDS
from guestyard.types.errors import LeaseLostError
from guestyard_worker.follow_ups.publishing.releases import Release, make_release
from guestyard_worker.gitea.api import open_api
from guestyard_worker.gitea.diagnosis import diagnose_gitea
from guestyard_worker.gitea.remote import Remote, repository_name
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.chat import Chat
from tests.rig.deployment import secret
from tests.rig.gitea import GiteaProxy, Published, published
from tests.rig.model_server import call, say
from tests.rig.proxmox.certificates import Certificates

pytestmark = pytest.mark.slow


def key(name, **more):
    return {name: {"secret": secret(name), **more}}


async def test_one_job_builds_and_publishes_a_script_and_a_second_continues_it(deploy, gitea, receiver):
    ann, stranger = gitea.new_user(), gitea.new_user()
    keys = receiver.key("alice", gitea_user=ann) | key("bob")
    yard = await deploy(gitea=gitea.settings(), keys=keys).serve()
    build = "printf '#!/bin/sh\\necho one\\n' > 'é go.sh'; chmod +x *.sh"
    first = await yard.run(script=build, project="site", checks=["./*.sh"])
    second = await yard.run(
        script="echo 'echo two' >> *go.sh; ./*.sh > out", project="site", checks=["false"]
    )
    bobs = await yard.final(await yard.client("bob").submit(script="ls > out", project="site"))

    one, two = Published(gitea, first, ann), Published(gitea, second, ann)
    assert (first.release_note, second.release_note, len(two.releases())) == (None, None, 2)
    assert one.zip() == (await yard.http().get(f"/v1/jobs/{first.id}/files.zip")).content
    assert two.files()["out"] == "one\ntwo\n"
    assert (
        two.main() == second.saved.commit == two.call("GET", f"/tags/job-{second.id}").json()["commit"]["sha"]
    )
    assert "Check 1 **passed**, with exit code 0:\n\n```text\n$ ./*.sh\none" in one.release()["body"]
    assert "Check 1 **failed**" in two.release()["body"]
    assert [each.release()["prerelease"] for each in (one, two)] == [False, True]
    assert (await receiver.gets(1))[0].verified()["data"]["release_url"] == first.release_url

    facts = one.call("GET").json()
    assert (facts["private"], facts["has_actions"]) == (True, False)
    assert Published(gitea, first, stranger).call("GET").status_code == 404
    assert Published(gitea, bobs, ann).call("GET").status_code == 404
    assert Published(gitea, bobs).files() == {"out": "out\n"}
    assert "neither gitea_user nor gitea_by_email" in bobs.release_note


async def test_a_gateways_user_is_let_in_by_their_exact_email_and_nobody_else_is(deploy, gitea):
    ann = gitea.new_user()
    email = f"{ann}@example.invalid"
    lookalike = gitea.new_user(f"a-{ann}", full_name=email)
    gitea.call("bot", "POST", "/orgs", json={"username": "yard", "visibility": "private"}).raise_for_status()
    settings = gitea.settings(organization="yard", permission="read")
    yard = await deploy(gitea=settings, keys=key("chat", gateway=True, gitea_by_email=True)).serve()

    async def run(key_name, user, email):
        http = yard.http(key_name, X_OpenWebUI_User_Id=user, X_OpenWebUI_User_Email=email)
        job = (await http.post("/v1/jobs", json={"script": "touch a", "project": "site"})).json()
        return await yard.final(await yard.store.jobs.get(job["id"]))

    anns = await run("chat", "ann", email.upper())
    others = [await run("chat", "eve", email[1:]), await run("other-chat", "ann", email)]

    assert Published(gitea, anns, ann).files() == {"a": ""}
    assert Published(gitea, anns, ann).call("GET").json()["permissions"]["push"] is False
    assert Published(gitea, anns).repository.startswith("yard/site-")
    assert Published(gitea, anns, lookalike).call("GET").status_code == 404
    assert [Published(gitea, job).call("GET", "/collaborators").json() for job in others] == [[], []]
    assert "No user in Gitea shows your email" in others[0].release_note


async def test_the_chat_tool_gives_the_link_of_a_gitea_behind_a_private_authority(
    deploy, gitea, model, tmp_path
):
    certificates = Certificates(tmp_path)
    async with aclosing(await GiteaProxy(gitea).start(certificates.context)) as proxy:
        settings = gitea.settings(url=proxy.url, ca_file=str(certificates.ca_file))
        yard = await deploy(gitea=settings).serve()
        task = model.script(call("shell", command="touch a"), say("Made it."))
        chat = Chat(yard)
        said = await chat.call(task=task, os="ubuntu", project="site")
        (untrusted,) = [
            each async for each in diagnose_gitea(GiteaSettings(**gitea.settings(url=proxy.url)), {})
        ]

    (job,) = await chat.jobs()
    assert job["release_url"].startswith(f"{gitea.url}/bot/site-")
    # This gateway maps nobody to a Gitea user, so the person also gets a link that they can open.
    assert job["release_url"] in said
    assert f"/v1/links/zip/{job['id']}" in said
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted.detail


async def test_a_persons_commits_reach_the_next_job_and_are_never_overwritten(deploy, gitea, proxy):
    ann = gitea.new_user()
    settings = gitea.settings(url=proxy.url)
    yard = await deploy(gitea=settings, keys=key("alice", gitea_user=ann)).serve()

    async def run(script, meanwhile=None):
        snag = meanwhile and proxy.snag("GET", "service=git-receive-pack")
        job = await yard.client().submit(script=script, project="site")
        if snag:
            await snag.reached.wait()
            theirs.append(repository.commit(*meanwhile))
            snag.released.set()
        return await yard.final(job)

    repository = Published(gitea, await run("echo job > a"), ann)
    theirs = [repository.commit("b", "person")]
    after = await run("cp b c")
    assert (Published(gitea, after).files()["c"], after.release_note) == ("person", None)

    beside = await run("echo job > d", meanwhile=("e", "person"))
    assert f"on the branch guestyard/{beside.id}" in beside.release_note
    assert (repository.main(), "d" in Published(gitea, beside).files()) == (theirs[-1], True)

    merged = await run("cat d e > f")
    assert Published(gitea, merged).files()["f"] == "job\nperson"
    assert (repository.main(), merged.release_note) == (merged.saved.commit, None)

    await run("echo again > a", meanwhile=("a", "person"))
    in_conflict = await run("cp a g")
    assert Published(gitea, in_conflict).files()["g"] == "again\n"
    assert "main has others" in in_conflict.release_note
    history = [each["sha"] for each in repository.call("GET", "/commits").json()]
    assert history[0] == theirs[-1]
    assert set(theirs) < set(history)


async def test_commits_that_are_over_a_limit_do_not_stop_the_project(deploy, gitea):
    yard = await deploy(gitea=gitea.settings(), files={"job_mb": 1}).serve()
    repository = Published(gitea, await yard.run(script="touch a", project="site"))
    theirs = repository.commit("large", "x" * 2**21)
    job = await yard.run(script="touch b", project="site")

    assert (job.state, set(Published(gitea, job).files())) == ("done", {"a", "b"})
    assert repository.main() == theirs


async def test_with_gitea_down_jobs_end_with_their_files_and_are_published_later(deploy, gitea, proxy):
    proxy.is_down = True
    settings = gitea.settings(url=proxy.url, wait_seconds=3600)
    yard = await deploy(gitea=settings, keys=key("alice", gitea_user="root")).serve()
    jobs = [await yard.run(script=f"touch {name}", project="site") for name in "ab"]

    assert [(job.state, job.release_url) for job in jobs] == [("done", None)] * 2
    assert "the service keeps trying. Gitea was not reached" in jobs[0].release_note
    assert (await yard.http().get(f"/v1/jobs/{jobs[1].id}/files/a")).status_code == 200

    proxy.is_down = False
    jobs = [await published(yard, job) for job in jobs]
    assert [set(Published(gitea, job).files()) for job in jobs] == [{"a"}, {"a", "b"}]
    assert [job.release_note for job in jobs] == [None, None]
    assert Published(gitea, jobs[0]).main() == jobs[1].saved.commit
    assert await yard.redis.keys(yard.key("follow-up*")) == []


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_two_jobs_of_a_project_that_push_at_once_both_reach_main(deploy, gitea, proxy, order):
    settings = gitea.settings(url=proxy.url, wait_seconds=1)
    yard = await deploy(gitea=settings, keys=key("alice", gitea_user="root")).serve()
    jobs, snags = [], []
    for name in "ab":
        # By now git has read where main is, and asks Gitea to move it from there.
        snags.append(proxy.snag("POST", "/git-receive-pack"))
        jobs.append(await yard.run(script=f"touch {name}", project="site"))
        await snags[-1].reached.wait()

    for number in order:
        snags[number].released.set()
        assert (await published(yard, jobs[number])).release_note is None
    assert Published(gitea, await published(yard, jobs[0])).main() == jobs[1].saved.commit


async def test_a_protected_main_is_left_alone(deploy, gitea):
    yard = await deploy(gitea=gitea.settings()).serve()
    first = await yard.run(script="touch a", project="site")
    repository = Published(gitea, first)
    repository.call("POST", "/branch_protections", json={"rule_name": "main"}).raise_for_status()
    second = await yard.run(script="touch b", project="site")

    assert f"on the branch guestyard/{second.id}" in second.release_note
    assert (repository.main(), set(Published(gitea, second).files())) == (first.saved.commit, {"a", "b"})


async def test_a_gitea_that_hangs_holds_the_end_up_only_for_wait_seconds(deploy, gitea, proxy):
    snag = proxy.snag("POST", "/releases ")
    yard = await deploy(gitea=gitea.settings(url=proxy.url, wait_seconds=1)).serve()
    job = await yard.run(script="touch a", project="site")

    assert (job.state, job.guest.state, job.release_url) == ("done", "stopped", None)
    assert job.release_note.startswith("Nothing is published yet")
    snag.released.set()
    assert Published(gitea, await published(yard, job)).files() == {"a": ""}


async def test_a_cancelled_job_publishes_what_it_had_committed(deploy, gitea, model):
    task = model.script(
        call("shell", command="touch kept"),
        call("commit", message="Keep it"),
        call("shell", command=f"touch lost; echo begun; {unique_sleep()[0]}"),
    )
    yard = await deploy(gitea=gitea.settings()).serve()
    job = await yard.client().submit(task, project="site")
    await yard.prints(job, "begun")
    await yard.client().cancel(job.id)
    job = await published(yard, job)

    assert (job.state, Published(gitea, job).files()) == ("cancelled", {"kept": ""})
    assert "**cancelled**" in Published(gitea, job).release()["body"]


async def test_ignored_files_stay_in_the_project_and_out_of_gitea(deploy, gitea):
    yard = await deploy(gitea=gitea.settings()).serve()
    first = await yard.run(
        script="echo '*.env' > .gitignore; echo secret > .env; mkdir empty", project="site"
    )
    repository = Published(gitea, first)
    repository.commit("example.env", "committed by a person")
    job = await yard.run(script="cat .env; ls; touch b", project="site")

    assert job.report.split() == ["secret", "empty", "example.env"]
    assert set(Published(gitea, job).files()) == {".gitignore", "b", "empty/", "example.env"}
    for commit in repository.call("GET", "/commits").json():
        assert repository.call("GET", "/contents/.env", params={"ref": commit["sha"]}).status_code == 404
    assert repository.call("GET", "/contents/example.env").is_success


async def test_a_repositorys_own_commits_reach_main(deploy, gitea):
    yard = await deploy(gitea=gitea.settings(), keys=key("alice", gitea_user="root")).serve()
    await yard.run(script="touch a", project="site")
    job = await yard.run(script="git init -q; git add a; git commit -qm Mine; touch b", project="site")

    repository = Published(gitea, job)
    assert (repository.main(), job.release_note) == (job.saved.commit, None)
    assert "Mine\n" in [each["commit"]["message"] for each in repository.call("GET", "/commits").json()]


async def test_a_job_says_why_it_has_no_release_or_no_zip(deploy, gitea):
    keys = key("alice", gitea_user="nobody")
    yard = await deploy(gitea=gitea.settings(), keys=keys, limits={"follow_up_seconds": 0.001}).serve()
    unnamed = await yard.run(script="touch a")
    empty = await yard.run(script="true", project="site")
    large = await yard.run(script="head -c 3000000 /dev/urandom > a", project="site")
    Published(gitea, large).call("PATCH", json={"private": False}).raise_for_status()
    public = await yard.run(script="touch secret", project="site")

    assert unnamed.release_note == "Nothing was published. The job named no project."
    assert empty.release_note == "Nothing was published. The job saved no files."
    assert large.release_note.startswith("You could not be given access to the release. Gitea answered 4")
    assert "The release has no zip. Gitea answered 413" in large.release_note
    assert public.release_note.startswith("Nothing was published. The repository site-")
    assert Published(gitea, large).main() == large.saved.commit


def command_lines():
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield entry.read_text(errors="replace")


@pytest.fixture
async def faulty(deploy, gitea, proxy):
    settings = {"gitea": gitea.settings(url=proxy.url), "keys": key("alice", gitea_user="root")}
    return await deploy(**settings, worker={"lease_seconds": 2}, log_level="debug").serve(worker=False)


@pytest.mark.timeout(400)
async def test_a_worker_killed_at_each_stage_gives_one_release_with_one_asset(faulty, gitea, proxy):
    # A request that is caught before Gitea reaches it late, after the next worker has done everything.
    writes = [("POST", "/git-receive-pack"), ("POST", "/releases "), ("POST", "/assets")]
    stages = [("POST", "/user/repos", True), ("PUT", "/collaborators", False)]
    stages += [(*write, after) for write in writes for after in (False, True)]
    secrets = [gitea.token, base64.b64encode(f"guestyard:{gitea.token}".encode()).decode()]
    worker = await faulty.start_worker()
    for number, stage in enumerate(stages):
        snag = proxy.snag(*stage)
        job = await faulty.client().submit(script="env > seen", project=f"stage-{number}")
        await snag.reached.wait()
        seen = "".join(command_lines())
        worker.kill()
        worker = await faulty.start_worker()
        job = await faulty.final(job)
        snag.released.set()
        await snag.answered.wait()

        release = Published(gitea, job)
        assert len(release.releases()) == 1, stage
        seen += release.files()["seen"] + str(await faulty.events(job)) + job.model_dump_json()
        seen += "".join(process.log.read_text() for process in faulty.processes)
        assert not [each for each in secrets if each in seen]
    assert await faulty.redis.keys(faulty.key("follow-up*")) == []
    await until(lambda: not processes_with(proxy.url))


async def test_a_frozen_worker_that_wakes_up_adds_nothing_and_removes_nothing(faulty, gitea, proxy):
    worker = await faulty.start_worker()
    for number, stage in enumerate([("DELETE", "/tags/"), ("POST", "/releases ")]):
        snag = proxy.snag(*stage, after=True)
        job = await faulty.client().submit(script="touch a", project=f"stage-{number}")
        await snag.reached.wait()
        frozen = worker
        frozen.signal(signal.SIGSTOP)
        snag.released.set()
        worker = await faulty.start_worker()
        release = Published(gitea, await faulty.final(job))
        before = release.releases()
        frozen.signal(signal.SIGCONT)
        frozen.signal(signal.SIGTERM)
        await frozen.exited()

        assert release.releases() == before
        assert (len(before), release.files()) == (1, {"a": ""})


async def test_a_stale_try_leaves_a_newer_tries_unfinished_release_alone(gitea, tmp_path):
    async def lost():
        raise LeaseLostError

    gitea.call("bot", "POST", "/user/repos", json={"name": "plain", "auto_init": True}).raise_for_status()
    newer = gitea.call("bot", "POST", "/repos/bot/plain/releases", json={"tag_name": "job-1"}).json()
    async with open_api(GiteaSettings(**gitea.settings())) as api:
        with pytest.raises(LeaseLostError):
            await make_release(
                Remote(api, "bot", "plain"), Release("job-1", "main", "", "", False, tmp_path), lost
            )

    assert [each["id"] for each in gitea.call("bot", "GET", "/repos/bot/plain/releases").json()] == [
        newer["id"]
    ]


async def test_doctor_names_what_is_wrong_with_gitea(gitea):
    async def problems(user="root", **changes):
        values = {"gitea": gitea.settings(**changes), "keys": key("alice", gitea_user=user)}
        settings = Settings.model_validate(values)
        return " ".join(
            [each.detail async for each in diagnose_gitea(settings.gitea, settings.keys) if each.fix]
        )

    assert await problems() == ""
    assert await problems(user="nobody") == "Gitea has no user nobody."
    assert await problems(organization="none") == "bot cannot create one in none."
    assert "401" in await problems(token="wrong")
    assert "write:repository" in await problems(token=gitea.new_token("bot", ["write:user"]))


async def removals_left(yard, count):
    return await yard.redis.zcard(yard.key("follow-ups", "release:gitea")) == count


async def test_forgetting_an_owner_deletes_their_repositories_and_no_others(deploy, gitea):
    yard = await deploy(gitea=gitea.settings()).serve()
    jobs = [await yard.run(script="touch a", project=name) for name in ("site", "old-site")]
    bobs = await yard.final(await yard.client("bob").submit(script="touch a", project="site"))
    await yard.client().delete_project("old-site")
    assert all(Published(gitea, job).call("GET").is_success for job in jobs)

    assert (await yard.client("admin").forget("alice")).gitea

    await until(lambda: removals_left(yard, 1))
    assert [Published(gitea, job).call("GET").status_code for job in (*jobs, bobs)] == [404, 404, 200]


async def test_a_repository_that_a_release_makes_after_its_owner_is_forgotten_is_deleted(
    deploy, gitea, proxy
):
    snag = proxy.snag("POST", "/user/repos")
    yard = await deploy(gitea=gitea.settings(url=proxy.url, wait_seconds=1)).serve()
    await yard.run(script="touch a", project="late")
    await snag.reached.wait()
    lane, name = (
        yard.key("follow-ups", "release:gitea"),
        repository_name(yard.settings.namespace, "alice", "late"),
    )

    async def exists():
        return gitea.call("root", "GET", f"/repos/bot/{name}").is_success

    await yard.client("admin").forget("alice")
    await until(lambda: removals_left(yard, 1))
    snag.released.set()
    await until(exists)
    anew = await published(yard, await yard.run(script="touch b", project="anew"))
    await yard.client().delete_project("anew")
    await until(lambda: removals_left(yard, 1))
    ((again, due),) = await yard.redis.zrange(lane, 0, -1, withscores=True)
    assert due / 1000 > time.time() + TRY_SECONDS
    await yard.redis.zadd(lane, {again: 0})

    await until(lambda: removals_left(yard, 0))
    assert not await exists()
    assert Published(gitea, anew).files() == {"b": ""}
