"""`run --keep`, with a service and without one."""

import json
import re
from pathlib import Path

import pytest

from guestyard.client.async_client import AsyncClient
from tests.rig.deployment import secret
from tests.rig.model_server import say

pytestmark = pytest.mark.slow


async def test_on_a_service_run_and_watch_return_with_the_report_and_leave_the_guest(yard, terminal):
    (terminal.folder / "job.sh").write_text("echo made > out.txt; echo fine")
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}

    ran = await terminal.run("run", "--script", "job.sh", "--keep", "always", "--out", "got")
    (job,) = (await yard.client().jobs()).jobs
    assert (ran.code, ran.out.strip(), job.is_kept) == (0, "fine", True)
    assert f"guestyard finish {job.id}" in ran.err
    assert (terminal.folder / "got" / "out.txt").read_text() == "made\n"

    watched = await terminal.run("watch", job.id, "--json")
    assert (watched.code, json.loads(watched.out.splitlines()[-1])["question"]["kind"]) == (0, "kept")

    assert "Keeping the guest" in ran.err
    assert "Waiting for an answer" not in ran.err
    assert f"{job.id} will end as done," in (await terminal.run("finish", job.id)).out
    assert (await yard.final(job)).state == "done"


async def test_with_no_service_the_command_stays_and_lets_other_terminals_in(terminal, model):
    task = model.script(say("First."), say("Second."))
    process = await terminal.start("run", task, "--keep", "always", "--model-url", model.url, "--model", "m")
    shown = (await process.stderr.readuntil(b"Press Enter")).decode()
    url, key_file = re.search(r"GUESTYARD_URL=(\S+) GUESTYARD_KEY=\$\(cat (\S+)\)", shown).groups()
    key = Path(key_file).read_text().strip()
    async with AsyncClient(url, key) as client:
        assert (await client.jobs()).jobs[0].is_kept
    assert "First." in shown
    assert key not in shown

    ran = await terminal.finish(process, b"And more.\n")
    assert (ran.code, ran.out.strip()) == (0, "Second.")
    assert "Input has ended" in ran.err
    assert terminal.left_behind() == []
