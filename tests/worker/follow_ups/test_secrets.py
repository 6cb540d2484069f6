"""Plants a secret, takes it down every path, and looks for it wherever it must not be."""

import io
import json
import subprocess
import zipfile

import pytest

from tests.rig.deployment import sandboxes
from tests.rig.gitea import Published, published
from tests.rig.model_server import call, repeat_result, say, shell
from tests.rig.searching import all_in_redis, all_on_disk, git_objects
from tests.worker.saves.looking import git

pytestmark = pytest.mark.slow

VALUE = "planted-0f9e8d7c6b5a49382716"
HALF = len(VALUE) // 2
SECRETS = {"TOKEN": VALUE}


def assert_clean(**places):
    for name, text in places.items():
        assert text, f"nothing was gathered from {name}"
        assert VALUE[:HALF] not in str(text), name
        assert VALUE[HALF:] not in str(text), name


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


async def all_on_links(yard, job):
    """All that is shown without a key: by the job's link, and by the links that its owner is given."""
    owner, anyone, route = yard.http(), yard.http(None), f"/v1/jobs/{job.id}"
    view = {"view": (await owner.post(f"{route}/link")).json()["token"]}
    listing = (await owner.get(f"{route}/files")).json()
    paths = ["", "/events", "/files", *(f"/files/{file['path']}" for file in listing["files"])]
    shown = [(await anyone.get(route + path, params=view)).text for path in paths]
    shown += [(await anyone.get(file["url"])).text for file in listing["files"]]
    zips = [await anyone.get(listing["zip_url"]), await anyone.get(f"{route}/files.zip", params=view)]
    return [*shown, *(unzipped(each.content) for each in zips)]


def all_in_gitea(gitea, yard, job):
    """Every object of every ref, and every release with its zip."""
    seen, mirror = Published(gitea, job), yard.folder / f"mirror-{job.id}"
    login = ["-c", f"http.extraHeader=Authorization: token {yard.settings.gitea.token.get_secret_value()}"]
    subprocess.run(
        ["git", *login, "clone", "-q", "--mirror", f"{gitea.url}/{seen.repository}.git", mirror], check=True
    )
    assets = (asset["browser_download_url"] for each in seen.releases() for asset in each["assets"])
    zips = [unzipped(gitea.call("root", "GET", url).content) for url in assets]
    return [git_objects(mirror), seen.releases(), zips]


async def test_a_planted_secret_is_found_nowhere(deploy, gitea, receiver, model):
    yard = deploy(
        gitea=gitea.settings(), keys=receiver.key("alice"), log_level="debug", agent={"review": "required"}
    )
    await yard.start()
    client = yard.client()
    split = f"printf %s ${{TOKEN:0:{HALF}}}; sleep 0.6; echo ${{TOKEN:{HALF}}}"
    task = model.script(
        shell(f"{split}; env; printf 'key=%s\\n' $TOKEN > ~/config; echo fine > kept"),
        shell("yes $TOKEN | head -c 290000; echo $TOKEN | iconv -t utf-16; cat $TOKEN"),
        shell(f"printf %s ${{TOKEN:0:{HALF}}}; sleep 60", timeout_seconds=1),
        call("read_file", path="~/config"),
        lambda request: call(
            "write_file", path="~/config", content=request["messages"][-1]["content"] + "\nmore"
        ),
        call("edit_file", path=f"absent/{VALUE}", old=VALUE, new="x"),
        call("ask_user", question=f"Is it {VALUE}?", options=[VALUE]),
        call("commit", message=f"Use {VALUE}"),
        say(f"Done with {VALUE}."),
        task="Log in with [secret:TOKEN].",
    )
    job = await client.submit(
        task.replace("[secret:TOKEN]", VALUE),
        secrets=SECRETS,
        setup=[f'test "$TOKEN" = {VALUE} && echo $TOKEN'],
        env={"ADDRESS": f"https://ann:{VALUE}@example.org"},
        checks=[f'grep -x "key=$TOKEN" ~/config && grep more ~/config && echo $ADDRESS | grep -F {VALUE}'],
        labels={"note": VALUE},
        project="site",
        confirm="required",
        idempotency_key="once",
    )
    await client.answer(job.id, job.question.id, f"Mind {VALUE}.", decision="run")
    waiting = await yard.reaches(job, "waiting")
    assert VALUE in await all_in_redis(yard)
    await client.tell(job.id, f"It is {VALUE}.")
    await client.answer(job.id, waiting.question.id, f"Yes, {VALUE}.")
    job = await published(yard, await yard.final(job))
    refused = await yard.http().post(
        "/v1/jobs", json={"script": [VALUE], "secrets": {"A": VALUE, "B": [VALUE]}}
    )
    await receiver.gets(3)
    await yard.settles()

    assert (job.state, job.acceptance, refused.status_code) == ("done", "accepted", 422)
    assert job.report.startswith("Done with [secret:TOKEN].")
    assert_clean(
        job=[waiting.model_dump(), job.model_dump(), (await client.jobs()).model_dump(), refused.text],
        transcript=(await client.transcript(job.id)).model_dump(),
        events=await yard.events(job),
        output="".join(event["text"] for event in await yard.events(job, "output")),
        requests=json.dumps(model.requests),
        reviews=model.reviews,
        webhooks=[each.body for each in receiver.received],
        links=await all_on_links(yard, job),
        gitea=all_in_gitea(gitea, yard, job),
        redis=await all_in_redis(yard),
        blobs_and_logs=all_on_disk(yard.folder),
    )


async def test_a_file_with_a_secret_stays_with_its_owner_also_in_later_jobs(deploy, gitea, model):
    yard = await deploy(gitea=gitea.settings()).serve()
    task = model.script(
        shell("echo $TOKEN > early; echo one > fine"),
        call("commit"),
        shell(
            "rm early; echo key=$TOKEN > config; touch $TOKEN.log; ln -s $TOKEN link; "
            "echo $TOKEN | iconv -t utf-16 > wide"
        ),
        repeat_result,
    )
    first = await published(yard, await yard.run(task, secrets=SECRETS, project="site"))
    note = "from Gitea and links, for holding the value of TOKEN: config; link; [secret:TOKEN].log; wide."
    assert (first.state, first.files_note) == ("done", f"Withheld {note}")
    assert first.release_note.endswith(note)
    assert Published(gitea, first).files() == {"fine": "one\n"}
    assert (await yard.http().get(f"/v1/jobs/{first.id}/files/config")).text == f"key={VALUE}\n"
    assert f"+key={VALUE}".encode() in await yard.client().diff(first.id)

    script = "rm link wide *.log; cat config; nl config > copy; git init -q; git add .; git commit -qm Add"
    second = await published(yard, await yard.run(script=script, project="site"))
    script = "rm config copy; git commit -qam Remove; echo two > fine; git show HEAD^:config"
    third = await published(yard, await yard.run(script=script, project="site"))
    assert second.report == third.report == "key=[secret:TOKEN]"
    assert second.files_note.endswith(": config; copy; the commits in .git.")
    assert third.files_note.endswith(": the commits in .git.")

    last = await published(yard, await yard.run(script="rm -rf .git", project="site"))
    assert (last.files_note, last.saved.holds_secrets) == (None, False)
    assert (Published(gitea, last).files(), Published(gitea, last).main()) == (
        {"fine": "two\n"},
        last.saved.commit,
    )
    assert_clean(
        gitea=all_in_gitea(gitea, yard, last),
        links=[await all_on_links(yard, each) for each in (first, second, third)],
        redis=await all_in_redis(yard),
    )


async def test_later_jobs_mask_every_line_of_a_key_that_was_indented(yard):
    key = "\n".join(
        ["-----BEGIN KEY-----", *(f"{VALUE}-{number}" for number in range(3)), "-----END KEY-----"]
    )
    await yard.run(script="sed 's/^/  /' <<< $KEY > config", secrets={"KEY": key}, project="site")

    for _ in range(2):
        later = await yard.run(script="cat config; date +%N > new; head -1 config > public", project="site")
        assert later.report.split("\n  ") == [f"[secret:KEY line {number}]" for number in range(1, 6)]
        assert later.files_note.endswith("KEY: config.")


async def test_the_last_save_of_a_cancelled_job_withholds_it_too(deploy, gitea):
    yard = await deploy(gitea=gitea.settings()).serve()
    script = "echo $TOKEN > config; echo one > fine; echo written; sleep 100"
    job = await yard.client().submit(script=script, secrets=SECRETS, project="site")
    await yard.prints(job, "written")
    await yard.client().cancel(job.id)
    job = await yard.final(job)

    heir = await published(yard, await yard.run(script="cat config", follows=job.id, project="site"))

    assert job.files_note.endswith("TOKEN: config.")
    assert (heir.report, Published(gitea, heir).files()) == ("[secret:TOKEN]", {"fine": "one\n"})
    assert_clean(gitea=all_in_gitea(gitea, yard, heir), links=await all_on_links(yard, job))


@pytest.mark.parametrize("then", ["true", "rm config"])
async def test_saves_from_before_it_was_a_secret_are_not_sent_afterwards(deploy, gitea, own_redis, then):
    before = await deploy().serve()
    await before.run(script=f"echo {VALUE} > config; echo one > fine", project="site")
    await before.run(script=then, project="site")
    blobs = {"folder": str(before.settings.data_dir / "blobs")}
    yard = await deploy(
        own_redis.url, gitea=gitea.settings(), blobs=blobs, namespace=before.settings.namespace
    ).serve()

    job = await published(yard, await yard.run(script="true", secrets=SECRETS, project="site"))

    assert "no earlier commit was sent" in job.release_note
    assert Published(gitea, job).files() == {"fine": "one\n"}
    assert_clean(gitea=all_in_gitea(gitea, yard, job), links=await all_on_links(yard, job))


async def test_a_source_and_an_upload_that_hold_it_reach_the_guest_and_no_link(yard, tmp_path):
    folder, upload = tmp_path / "app", tmp_path / "key.txt"
    git(tmp_path, "init", "-q", folder)
    upload.write_text(VALUE)
    (folder / "fine").write_text("one")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", f"Use {VALUE}")

    job = await yard.run(
        script="cat key.txt; git log --format=%s", source=folder, files=[upload], secrets=SECRETS
    )

    assert job.report == "[secret:TOKEN]Use [secret:TOKEN]"
    assert job.files_note.endswith(": key.txt; the commits in .git.")
    assert await yard.client().diff(job.id) == b""
    assert_clean(links=await all_on_links(yard, job))


async def test_a_private_repository_in_gitea_is_cloned_with_a_token(deploy, gitea):
    ann = gitea.new_user()
    made = gitea.call(ann, "POST", "/user/repos", json={"name": "app", "private": True, "auto_init": True})
    yard = await deploy(instances={"local": sandboxes() | {"isolation": False}}).serve()
    source = {"git": f"{gitea.url}/{made.raise_for_status().json()['full_name']}.git"}

    job = await yard.run(script="ls", source=source, secrets={"GIT_TOKEN": gitea.new_token(ann)})

    assert (job.report, job.saved.holds_secrets) == ("README.md", False)
