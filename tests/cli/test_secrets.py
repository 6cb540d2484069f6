"""`--setup`, `--env`, `--secret` and `--git`, and what the commands keep on disk."""

import signal
from contextlib import closing

import pytest

from guestyard import AsyncClient
from tests.rig.basics import free_port
from tests.rig.git_server import GitServer
from tests.rig.searching import all_on_disk
from tests.worker.saves.looking import git

pytestmark = pytest.mark.slow

VALUE = "planted-0f9e8d7c6b5a"


@pytest.fixture
def app(terminal):
    folder = terminal.folder / "app"
    git(terminal.folder, "init", "-q", "-b", "main", folder)
    (folder / "config").write_text("key=\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


async def test_an_embedded_run_clones_with_a_secret_and_keeps_none_of_it(terminal, app):
    terminal.environment |= {"GIT_TOKEN": VALUE, "XDG_STATE_HOME": str(terminal.folder / "state")}
    with closing(GitServer(terminal.folder, VALUE)) as server:
        done = await terminal.run(
            *("run", "--script", "-", "--no-isolation", "--git", f"{server.url}/app", "--ref", "main"),
            *("--secret", "GIT_TOKEN", "--env", "PAIR=a=b", "--setup", "echo $PAIR > made"),
            typed=f"cat config made; echo $GIT_TOKEN {VALUE}".encode(),
        )

    assert (done.code, done.out) == (0, "key=\na=b\n[secret:GIT_TOKEN] [secret:GIT_TOKEN]\n"), done.err
    assert "[setup] $ echo $PAIR > made" in done.err
    kept = all_on_disk(terminal.folder)
    assert ("[secret:GIT_TOKEN]" in kept, VALUE in kept + done.err) == (True, False)


async def test_a_branch_gets_the_file_that_holds_a_secret(terminal, app):
    terminal.environment["TOKEN"] = VALUE
    options = ("--dir", "app", "--branch", "work", "--secret", "TOKEN", "--network", "none")

    done = await terminal.run("run", "--script", "-", *options, typed=b"echo key=$TOKEN > config")

    assert (done.code, git(app, "show", "work:config")) == (0, f"key={VALUE}"), done.err


async def test_a_mistaken_option_is_explained_and_its_value_is_not_repeated(terminal):
    for options, said in (
        (("--secret", f"TOKEN={VALUE}"), "takes only a name"),
        (("--secret", VALUE), "no variable of that name"),
        (("--env", VALUE), "NAME=VALUE"),
        (("--ref", "main"), "Pass --git URL too"),
    ):
        done = await terminal.run("run", "Go.", *options)
        assert (done.code, said in done.err, VALUE in done.err) == (2, True, False), done.err


async def test_up_takes_a_deleted_secret_out_of_its_redis_files(terminal):
    port, data = free_port(), terminal.folder / "data"
    terminal.environment["GUESTYARD_API__PORT"] = str(port)
    process = await terminal.start("up")
    assert b"Guestyard is up" in await process.stdout.readline(), await process.stderr.read()

    async with AsyncClient(f"http://127.0.0.1:{port}", (data / "key").read_text()) as client:
        job = await client.submit(script="true", secrets={"TOKEN": VALUE}, confirm="required")
        assert VALUE in all_on_disk(data / "redis")
        await client.cancel(job.id)
    process.send_signal(signal.SIGINT)
    await terminal.finish(process)

    assert VALUE not in all_on_disk(data)
