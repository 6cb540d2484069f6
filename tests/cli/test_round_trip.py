"""A repository goes in and the change comes back, embedded and through a service."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from guestyard import Client
from tests.cli.repositories import contents, job_id, repository, sh
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret
from tests.rig.model_server import say, shell

pytestmark = pytest.mark.slow

PROJECT = """echo 'def add(a, b): return a - b' > calc.py
echo 'import calc; assert calc.add(2, 2) == 4' > test.py
printf '.env\\n__pycache__\\n' > .gitignore; echo TOKEN=1 > .env; echo notes > notes"""
FIX = "sed -i 's/a - b/a + b/' calc.py"
SCRIPT = ("run", "--script", "-")


@pytest.fixture(params=["embedded", "service"])
async def anywhere(request, terminal, deploy, model):
    """A terminal whose commands reach the scripted model in one way or the other."""
    if request.param == "service":
        yard = await deploy().serve()
        terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    else:
        terminal.environment |= {"GUESTYARD_MODEL_URL": model.url, "GUESTYARD_MODEL": "m"}
    return terminal


@pytest.fixture
def repo(terminal):
    return repository(terminal.folder / "repo", PROJECT)


def state_files(terminal):
    return [path for path in Path(terminal.environment["XDG_STATE_HOME"]).rglob("*") if path.is_file()]


async def test_a_bug_is_fixed_in_the_work_tree_and_a_follow_up_adds_to_it(anywhere, model, repo):
    sh(repo, "echo unfinished >> notes")
    before, git_files = contents(repo), contents(repo / ".git", with_git=True)
    task = model.script(shell(f"test ! -e .env && {FIX} && git commit -qm fix calc.py"), say("Fixed."))
    first = await anywhere.run("run", task, "--dir", ".", "--check", "python3 test.py", "--apply", cwd=repo)

    assert (first.code, "Fixed." in first.out, "+1 -1  calc.py" in first.err) == (0, True, True), first.err
    fixed = before | {"calc.py": (before["calc.py"][0], b"def add(a, b): return a + b\n")}
    assert contents(repo) == fixed

    # The model is shown the first job's task and report, so it takes this for step two of that task.
    model.script(say("Fixed."), shell("git log --format=%s > log"), say("Logged."), task=task)
    second = await anywhere.run("run", "Write the log.", "--follow", job_id(first), "--apply", cwd=repo)

    assert (second.code, "Logged." in second.out) == (0, True), second.err
    assert contents(repo) == fixed | {"log": (before["notes"][0], b"fix\nfirst\n")}
    assert (contents(repo / ".git", with_git=True), anywhere.left_behind()) == (git_files, [])


async def test_without_apply_nothing_is_touched_and_the_change_can_be_taken_later(anywhere, repo):
    before = contents(repo, with_git=True)
    work = rf"{FIX}; git commit -qam fix; printf 'a\r\n\033[2J\033[31m\n' > odd; ln -s odd link; rm notes"
    ran = await anywhere.run(*SCRIPT, "--dir", ".", typed=work.encode(), cwd=repo)
    job = job_id(ran)
    assert (ran.code, "changed 4 files" in ran.err, f"guestyard apply {job[:8]}" in ran.err) == (
        0,
        True,
        True,
    )
    followed = await anywhere.run(*SCRIPT, "--follow", job, typed=b"touch more", cwd=repo)
    assert ("changed 1 file" in followed.err, contents(repo, with_git=True)) == (True, before)

    assert "+a\r\n+\x1b[2J\x1b[31m\n" in (await anywhere.run("diff", job)).out
    shown = await anywhere.on_screen("diff", job)
    assert (r"+a\r" in shown, r"+\x1b[2J\x1b[31m" in shown, "\x1b[2J" in shown) == (True, True, False)
    assert "link -> odd" in (await anywhere.run("files", job)).out
    assert (await anywhere.run("bundle", job, "job.bundle")).code == 0
    assert (
        sh(anywhere.folder, "git clone -q job.bundle clone; git -C clone log -1 --format=%s HEAD~") == "fix"
    )

    sh(repo, "echo mine > calc.py")
    edited = contents(repo)
    refused = await anywhere.run("apply", job, "--dir", "repo")
    assert (refused.code, "calc.py" in refused.err, "--branch NAME" in refused.err) == (1, True, True)
    assert (await anywhere.run("apply", job, "--branch", "fix", cwd=repo)).code == 0
    assert (sh(repo, "git log -1 --format=%s fix~; git rev-list --count main..fix"), contents(repo)) == (
        "fix\n2",
        edited,
    )

    sh(repo, "git checkout -q calc.py")
    assert (await anywhere.run("apply", job, cwd=repo)).code == 0
    assert sh(repo, "git add -A; git diff --cached fix") == ""


async def test_work_that_fails_its_check_is_not_applied(anywhere, model, repo):
    before, task = contents(repo), model.script(shell("touch attempt"), say("Tried."))
    ran = await anywhere.run("run", task, "--dir", "repo", "--check", "python3 test.py", "--apply")

    assert (ran.code, "Nothing was applied" in ran.err, contents(repo)) == (1, True, before)
    assert "--dir repo" in ran.err


async def test_a_history_is_shortened_for_a_smaller_limit_and_the_branch_still_grows_from_it(
    terminal, deploy, repo
):
    yard = await deploy(files={"upload_mb": 1}).serve()
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    sh(
        repo,
        "for n in $(seq 8); do head -c 200000 /dev/urandom > data; git add data; git commit -qm $n; done",
    )
    arguments = (*SCRIPT, "--dir", "repo", "--branch", "fix")
    ran = await terminal.run(
        *arguments, typed=f"{FIX}; git commit -qam fix; git rev-list --count HEAD".encode()
    )

    assert (ran.code, ran.out, "shortened to the newest 4" in ran.err) == (0, "5\n", True), ran.err
    assert sh(repo, "git log --format=%s main..fix; git rev-list --count fix") == "fix\n10"
    again = await terminal.run(*arguments, typed=b"true")
    assert (again.code, "already exists" in again.err, len((await yard.client().jobs()).jobs)) == (2, True, 1)


async def test_changes_in_a_submodule_are_applied_and_named_where_a_branch_lacks_them(terminal, yard, repo):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    library = repository(terminal.folder / "library")
    sh(repo, f"git -c protocol.file.allow=always submodule -q add {library} lib; git commit -qm lib")
    sh(repo, "touch guestyard.toml")
    work = b"echo two >> lib/a; test ! -e guestyard.toml"
    ran = await terminal.run(*SCRIPT, "--dir", ".", "--branch", "fix", typed=work, cwd=repo)

    assert (ran.code, "inside submodules: lib/a" in ran.err) == (1, True), ran.err
    assert (await terminal.run("apply", job_id(ran), cwd=repo)).code == 0
    assert sh(repo, "cat lib/a") == "one\ntwo"


async def test_ctrl_c_ends_an_upload_that_hangs(terminal, repo):
    connections = []
    async with await asyncio.start_server(
        lambda _, writer: connections.append(writer), "127.0.0.1"
    ) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        process = await terminal.start("run", "Fix it.", "--dir", "repo", "--url", url, "--key", "k")
        await until(lambda: connections)
        process.send_signal(signal.SIGINT)
        done = await terminal.finish(process)
        connections[0].close()

    assert (done.code, "Aborted" in done.err, terminal.left_behind()) == (1, True, [])


async def test_archives_are_sources_too_and_a_terminal_shows_the_upload(terminal, yard, repo):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    sh(repo, "git archive --prefix=top/ -o ../a.zip HEAD; git bundle create -q ../a.bundle --all")
    (terminal.folder / "script").write_text("cat calc.py; touch new")
    for name in ("a.zip", "a.bundle"):
        shown = await terminal.on_screen("run", "--script", "script", "--dir", name)
        assert ("Uploading" in shown, "a - b" in shown, "--out FOLDER" in shown) == (True, True, True), shown

    assert (await terminal.run("run", "--script", "script", "--dir", "script")).code == 2


async def test_the_synchronous_client_hands_a_folder_in_and_gets_its_patch(yard, repo):
    def there_and_back():
        steps = []
        with Client(yard.url, secret("alice")) as client:
            job = client.submit(script=FIX, source=repo, on_progress=lambda *step: steps.append(step))
            upload = client.wait(job.id).source.upload
            others = [client.submit(script=FIX, source=each) for each in (upload, {"upload": upload})]
            return steps[-1], {client.diff(client.wait(each.id).id) for each in (job, *others)}

    (sent, size), (patch,) = await asyncio.to_thread(there_and_back)
    assert (sent == size > 0, b"+def add(a, b): return a + b\n" in patch) == (True, True)


async def test_cancel_keeps_the_work_unless_it_is_told_to_discard_it(terminal, yard):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    for options, kept in (((), ["a"]), (("--discard",), [])):
        job = await yard.client().submit(script="touch a; echo ready; sleep 600")
        await yard.prints(job, "ready")
        assert (await terminal.run("cancel", job.id, *options)).code == 0
        assert [file.path for file in (await yard.client().files(job.id)).files] == kept


async def test_embedded_jobs_are_kept_on_fakeredis_too_and_found_by_the_start_of_their_id(terminal):
    terminal.uninstall("bwrap", "redis-server")
    run = (*SCRIPT, "--no-isolation")
    first = await terminal.run(*run, typed=b"echo 1 > a")
    job = job_id(first)[:8]
    assert (f"in guestyard-{job}" in first.err, sh(terminal.folder, f"cat guestyard-{job}/a")) == (True, "1")

    second = await terminal.run(*run, "--follow", job, "--out", "out", typed=b"echo 2 >> a")
    assert (second.code, sh(terminal.folder, "cat out/a; test ! -e data")) == (0, "1\n2"), second.err
    listed = json.loads((await terminal.run("jobs", "--json")).out)["jobs"]
    assert [each["id"] for each in listed] == [job_id(second), job_id(first)]
    assert "done (completed)" in (await terminal.run("show", job)).out


async def test_an_embedded_job_goes_when_it_expires_and_its_follower_keeps_its_files(terminal, repo):
    async def expire(ran):
        (record,) = (path for path in state_files(terminal) if path.name == f"{job_id(ran)}.json")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"expires_at": 0}))
        assert (await terminal.run("files", job_id(ran))).code == 2
        return await terminal.run(*SCRIPT, typed=b"true")

    first = await terminal.run(*SCRIPT, "--dir", "repo", typed=b"touch a")
    second = await terminal.run(*SCRIPT, "--follow", job_id(first), typed=b"touch b")
    idle = [await expire(first)]
    assert (await terminal.run("files", job_id(second), "--out", "out")).code == 0
    assert {"a", "b", "calc.py"} <= set(contents(terminal.folder / "out"))

    idle.append(await expire(second))
    assert {path.name for path in state_files(terminal)} == {
        ".gitignore",
        *(f"{job_id(ran)}.json" for ran in idle),
    }


async def test_the_last_save_of_an_embedded_run_outlives_a_kill(terminal):
    terminal.environment["GUESTYARD_FILES__AUTOSAVE_SECONDS"] = "0.2"
    sleep, marker = unique_sleep()
    (terminal.folder / "script").write_text(f"echo half > work; {sleep}")
    process = await terminal.start("run", "--script", "script")

    async def recorded():
        jobs = json.loads((await terminal.run("jobs", "--json")).out)["jobs"]
        return jobs and jobs[0]["saved"] and jobs[0]["saved"]["size"]

    await until(recorded)
    process.send_signal(signal.SIGKILL)
    killed = await terminal.finish(process)
    await until(lambda: not processes_with(marker))

    assert (await terminal.run(*SCRIPT, "--follow", job_id(killed), typed=b"cat work")).out == "half\n"


async def test_a_new_embedded_project_stays_out_of_the_work_tree(terminal, repo):
    before = contents(repo, with_git=True)
    ran = await terminal.run(*SCRIPT, "--dir", ".", "--project", "calc", typed=b"touch a", cwd=repo)
    again = await terminal.run(*SCRIPT, "--project", "calc", typed=b"ls a", cwd=repo)

    assert (ran.code, again.out, contents(repo, with_git=True)) == (0, "a\n", before)
