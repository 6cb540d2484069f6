import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from guestyard_cli.options import settings_with_model
from tests.rig.basics import ROOT, free_port, need, processes_in, processes_with, unique_sleep, until
from tests.rig.model_server import REVIEWED, call, repeat_result, shell

DEMO_TASK = json.loads((ROOT / "cli/guestyard_cli/commands/demo.json").read_text())["task"]
PRIMES = "1229 primes below 10000"


async def test_the_demo_replays_its_transcript_says_so_and_leaves_nothing(terminal):
    done = await terminal.run("demo")

    assert done.code == 0, done.err
    assert "replays a shipped transcript" in done.err
    assert PRIMES in done.out
    assert "I am agent on guest" in done.out
    assert terminal.left_behind() == []


def test_a_model_url_gets_no_credential_of_the_model_in_the_settings(tmp_path):
    config = tmp_path / "guestyard.toml"
    model = 'base_url = "https://example.org/v1"\nname = "a"\napi_key = "k"\nheaders = { api-key = "h" }'
    config.write_text(f"[models.default]\n{model}")

    given = settings_with_model(config, "http://127.0.0.1:1/v1", "b", None).models["default"]
    assert (given.name, given.api_key, given.headers) == ("b", None, {})


@pytest.mark.slow
async def test_the_demo_uses_a_model_from_the_environment(terminal, model):
    model.script(shell("echo $((6 * 7))"), repeat_result, task=DEMO_TASK)
    terminal.environment |= {
        "GUESTYARD_MODEL_URL": model.url,
        "GUESTYARD_MODEL": "m",
        "GUESTYARD_MODEL_KEY": "k",
    }
    terminal.environment |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    done = await terminal.run("demo")

    assert (done.code, done.out, "replays" in done.err) == (0, f"Saw: 42\n\n{REVIEWED}\n", False)
    assert (model.requests[0]["model"], model.headers[0]["Authorization"]) == ("m", "Bearer k")


@pytest.mark.slow
async def test_without_bubblewrap_and_redis_only_the_shipped_replay_runs_unasked(terminal, model):
    terminal.uninstall("bwrap", "redis-server")
    done = await terminal.run("demo")
    assert (done.code, PRIMES in done.out) == (0, True), done.err
    assert ["without a sandbox" in done.err, "on fakeredis" in done.err] == [True, True]

    for arguments in (("run", "--script", "-"), ("demo", "--model-url", model.url, "--model", "m")):
        refused = await terminal.run(*arguments, typed=b"echo ran")
        assert (refused.code, refused.out, "--no-isolation" in refused.err) == (2, "", True)
    allowed = await terminal.run("run", "--script", "-", "--no-isolation", typed=b"echo ran")
    assert (allowed.code, allowed.out, terminal.left_behind()) == (0, "ran\n", [])


@pytest.mark.slow
async def test_a_script_saved_on_windows_runs_and_a_failure_is_exit_1(terminal):
    (terminal.folder / "a b.sh").write_bytes("#!/bin/sh\r\necho 'é'\r\nexit 3\r\n".encode("utf-8-sig"))
    done = await terminal.run("run", "--script", "a b.sh", "--json")

    job = json.loads(done.out)
    assert (done.code, job["exit_code"], job["report"]) == (1, 3, "é\n[exit code 3]")


@pytest.mark.slow
async def test_questions_are_asked_at_the_terminal_and_foreign_text_cannot_control_it(terminal, model):
    task = model.script(
        shell(r"printf '\033]0;title\007 [red]x[/red] \033[2J\n'"),
        call("ask_user", question="Which \x1b[2J one?", options=["tea", "coffee"]),
        repeat_result,
    )
    arguments = ("run", task, "--model-url", model.url, "--model", "m", "--confirm")
    done = await terminal.run(*arguments, typed=b"yes\r\n\n2\n")

    assert (done.code, done.out) == (0, f"Saw: coffee\n\n{REVIEWED}\n"), done.err
    assert r"\x1b]0;title\x07 [red]x[/red] \x1b[2J" in done.err
    assert "\x1b" not in done.err

    unanswered = await terminal.run(*arguments, typed=b"yes\n")
    assert (unanswered.code, "nobody can answer" in unanswered.err) == (1, True)

    garbled = await terminal.run(*arguments, typed="yes\ncafé\n2\n".encode("cp1252"))
    assert (garbled.code, "not UTF-8 text" in garbled.err) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL], ids=["ctrl-c", "hang-up", "killed"]
)
async def test_an_interrupted_run_keeps_its_work_and_leaves_nothing_running(terminal, how):
    sleep, marker = unique_sleep()
    (terminal.folder / "s").write_text(f"echo half > work; setsid {sleep} & wait")
    process = await terminal.start("run", "--script", "s")
    await until(lambda: processes_with(marker))
    process.send_signal(how)

    done = await terminal.finish(process)
    if how != signal.SIGKILL:
        assert (done.code, "cancelled (user)" in done.err, terminal.left_behind()) == (1, True, [])
        assert [path.read_text() for path in terminal.folder.glob("guestyard-*/work")] == ["half\n"]
    await until(lambda: not processes_with(marker) and not processes_in(terminal.temporary))


@pytest.mark.slow
async def test_mistakes_are_named_without_a_traceback(terminal):
    nowhere = f"http://127.0.0.1:{free_port()}"
    (terminal.folder / "latin").write_bytes(b"true\necho caf\xe9")
    (terminal.folder / "one.toml").write_text(f'[models.only]\nbase_url = "{nowhere}"\nname = "m"')
    for arguments, said in [
        (["run"], "either a task"),
        (["run", "Do it."], "needs a model"),
        (["run", "Do it.", "--model-url", nowhere], "needs --model"),
        (["run", "Do it.", "--model-url", nowhere, "--model", "m"], "Nothing answers at"),
        (["run", "Do it.", "--config", "one.toml"], f"Nothing answers at {nowhere}"),
        (["run", "--script", "missing"], "Cannot read missing"),
        (["run", "--script", "latin"], "latin, line 2"),
        (["jobs", "--url", nowhere], "GUESTYARD_KEY"),
        (["jobs", "--url", nowhere, "--key", "k"], "Cannot reach the API"),
        (["worker"], "redis_url is not set"),
    ]:
        done = await terminal.run(*arguments)
        assert (done.code, said in done.err, "Traceback" in done.err) == (2, True, False), done.err


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_the_demo_works_installed_from_a_git_url(terminal):
    """The quickstart's test installs the wheel."""

    def uv(*arguments):
        subprocess.run(
            [Path(sys.executable).with_name("uv"), "--quiet", *arguments], cwd=terminal.folder, check=True
        )

    need("git")
    target = f"git+{ROOT.as_uri()}"
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", "--constraint", ROOT / "constraints.txt", target)
    terminal.command = [os.fspath(terminal.folder / "env/bin/guestyard")]

    done = await terminal.run("demo")
    assert (done.code, PRIMES in done.out, terminal.left_behind()) == (0, True, []), done.err
