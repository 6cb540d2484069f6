"""The commands for batches and operators, and the settings file that a command finds."""

import json
import os
import re
import signal
import tomllib
from importlib.metadata import version

import pytest

from guestyard_cli import settings_file
from tests.rig.basics import free_port, until
from tests.rig.deployment import secret

pytestmark = pytest.mark.slow


async def test_a_batch_is_sent_found_read_and_deleted_by_the_starts_of_its_ids(terminal, yard):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    options = ("--script", "-", "--detach", "--label", "batch=a", "--priority", "high", "--project", "shop")
    sent = await terminal.run("run", *options, typed=rb"printf 'pears\a' | tee fruit")
    job = await yard.final(await yard.client().get(sent.out.removesuffix("\n")))
    assert (job.labels, job.priority) == ({"batch": "a"}, "high")

    follower = await terminal.run("run", "--script", "-", "--follow", job.id[:6], typed=b"wc -c < fruit")
    assert follower.out == "6\n"
    found = await terminal.run("jobs", "--label", "batch=a", "-q", "FRUIT", "--since", "2001-01-01")
    assert re.findall(r"^(\w{32}) .* alice ", found.out, re.MULTILINE) == [job.id]
    said = (await terminal.run("transcript", job.id[:8])).out
    assert "-> ok, exit code 0\n  pears\\x07" in said
    assert (await terminal.run("delete", job.id[:8])).err == f"Deleted {job.id}.\n"

    terminal.environment["GUESTYARD_KEY"] = secret("admin")
    assert re.search(r"^alice +2 ", (await terminal.run("usage")).out, re.MULTILINE)
    assert (await terminal.run("projects", "--owner", "alice", "delete", "shop")).code == 0
    assert (await terminal.run("forget", "alice")).out == "Removed 1 job of alice.\n"


async def test_the_start_of_several_ids_names_no_job(terminal, deploy, monkeypatch):
    api, ids = await deploy().serve(worker=False), iter(["ab" * 16, "ac" * 16])
    monkeypatch.setattr("guestyard_api.jobs.origins.new_job_id", lambda: next(ids))
    jobs = [await api.client().submit(script="true", confirm="required") for _ in range(2)]
    terminal.environment |= {"GUESTYARD_URL": api.url, "GUESTYARD_KEY": secret("alice")}

    assert "several jobs start with a." in (await terminal.run("cancel", "a")).err
    assert (await terminal.run("cancel", "AC")).code == 0
    assert [(await api.client().get(job.id)).state for job in jobs] == ["confirming", "cancelled"]

    await api.client().cancel(jobs[0].id)
    assert "several jobs start with a." in (await terminal.run("delete", "ac", "a")).err
    assert len((await api.client().jobs()).jobs) == 2


async def test_a_start_that_an_embedded_job_shares_with_a_services_deletes_neither(
    terminal, deploy, monkeypatch
):
    api, file = await deploy().serve(worker=False), terminal.folder / "service.toml"
    port = api.url.rpartition(":")[2]
    file.write_text(f'[api]\nport = {port}\n[keys.alice]\nsecret = "{secret("alice")}"\n')
    embedded = json.loads((await terminal.run("run", "--script", "-", "--json", typed=b"true")).out)["id"]
    monkeypatch.setattr("guestyard_api.jobs.origins.new_job_id", lambda: embedded[:2] + embedded[:1:-1])
    await api.client().cancel((await api.client().submit(script="true", confirm="required")).id)

    refused = await terminal.run("delete", embedded[:2], "--config", str(file))
    deleted = await terminal.run("delete", embedded[:7].upper(), "--config", str(file))

    assert "an embedded job and a job on the service" in refused.err
    assert deleted.err == f"Deleted {embedded}.\n"
    assert len((await api.client().jobs()).jobs) == 1


async def test_up_names_a_key_that_can_sign_in(terminal):
    (file := terminal.folder / "two-keys.toml").write_text(
        f"[api]\nport = {free_port()}\n"
        f'[keys.bot]\nsecret = "{secret("bot")}"\nscopes = ["agents:run:helper"]\n'
        f'[keys.alice]\nsecret = "{secret("alice")}"\n'
    )
    up = await terminal.start("up", "--config", str(file))
    said = await up.stdout.readuntil(b"export")
    up.send_signal(signal.SIGINT)
    await up.communicate()

    assert b"Sign in with the key in the setting keys.alice.secret" in said


async def test_after_init_plain_commands_use_its_file_and_say_so(terminal, model):
    port, file = free_port(), terminal.folder / "guestyard.toml"
    await terminal.run("init", "--model-url", model.url, "--model", "m")
    file.write_text(file.read_text().replace("8400", str(port)))
    key = tomllib.loads(file.read_text())["keys"]["admin"]["secret"]
    screen, device = os.openpty()
    os.set_blocking(screen, False)
    up = await terminal.start("up", stdout=device)
    os.close(device)
    assert b"Using the settings in guestyard.toml" in await up.stderr.readline()
    with open(screen, "rb", buffering=0) as shown:
        seen = bytearray()
        await until(lambda: seen.extend(shown.read(4096) or b"") or b"export" in seen, 60)
        assert (key.encode() in seen, f"console is at http://127.0.0.1:{port}".encode() in seen) == (
            True,
            True,
        )

        sent = await terminal.run("run", "--script", "-", "--detach", "--confirm", typed=b"true")
        listed = await terminal.run("jobs", "--json")
        assert [(job["id"], job["owner"]) for job in json.loads(listed.out)["jobs"]] == [
            (sent.out.strip(), "admin")
        ]
        assert listed.err == "Using the settings in guestyard.toml.\n"
        up.send_signal(signal.SIGINT)
        await up.communicate()

    done = await terminal.run("run", "--script", "-", "--label", "a=b", "--json", typed=b"echo figs | tee f")
    job_id = json.loads(done.out)["id"]
    assert job_id in (await terminal.run("jobs", "--embedded", "--label", "a=b", "-q", "figs")).out
    assert (await terminal.run("delete", job_id[:8])).code == 0
    assert [path.name for path in (terminal.folder / "data/runs").rglob("*") if path.is_file()] == [
        ".gitignore"
    ]


async def test_a_settings_file_that_came_with_the_folder_is_named_and_not_used(terminal):
    (terminal.folder / "guestyard.toml").write_text("This is not TOML, so reading it would fail.")

    done = await terminal.run("jobs")

    assert (done.code, "guestyard.toml is not used" in done.err) == (0, True)
    assert (await terminal.run("--version")).out == f"guestyard {version('guestyard')}\n"


def test_only_the_private_file_with_its_mark_in_its_place_is_from_init(tmp_path):
    def write(name, mark, mode=0o600):
        (path := tmp_path / name).write_text(f"# init {mark}\n")
        path.chmod(mode)
        return path

    mark = settings_file.new_mark()
    settings_file.remember(tmp_path / "a", mark)
    (tmp_path / "link").symlink_to("a")

    assert settings_file.is_from_init(write("a", mark))
    assert not settings_file.is_from_init(tmp_path / "link")
    for name, its_mark, mode in (("b", mark, 0o600), ("a", "0" * 32, 0o600), ("a", mark, 0o644)):
        assert not settings_file.is_from_init(write(name, its_mark, mode))
