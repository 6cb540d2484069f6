"""A short run, and the proof that a run can fail: each safeguard is taken out of a copy of the source."""

import asyncio
import shutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

from guestyard.common.tasks import background
from tests.chaos import caps, editions, endings, promises, saved_work
from tests.chaos.history import History
from tests.chaos.layout import PROXMOX, SANDBOXES, Layout
from tests.chaos.run import run_seed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PACKAGES = ["guestyard", "guestyard_api", "guestyard_vmpool", "guestyard_worker", "guestyard_cli"]
ON_PROXMOX = Layout(PROXMOX, s3=False, sentinel=False)
ON_SANDBOXES = Layout(SANDBOXES, s3=False, sentinel=False)


async def test_a_short_run_breaks_no_promise(tmp_path):
    """Seed 0 has both kinds of guest, S3 and Sentinel."""
    history = History()
    await run_seed(tmp_path, history, 0, jobs=80, faults=26)
    assert promises.broken(history) == [], f"The history and logs are in {tmp_path}"
    assert len(history.before_the_restore().of("reviewed")) == 80
    assert len(history.by("name", "fault")) >= 10
    assert all(history.of(kind) for kind in ("began", "told", "release", "webhook", "restore"))
    assert any(each.event.get("question", {}).get("kind") == "kept" for each in history.of("event"))
    manual = {job.job for job in history.of("submitted") if job.is_manual}
    assert {call.job in manual for call in history.of("called") if call.status == "ok"} == {True, False}
    assert all(any(read.work for read in history.of(kind)) for kind in ("files", "head"))


@pytest.fixture
def source(tmp_path):
    """A copy of the packages, to mutate."""
    for package in PACKAGES:
        shutil.copytree(Path(import_module(package).__file__).parent, tmp_path / "source" / package)
    return tmp_path / "source"


def mutate(file, safeguard, instead):
    text = file.read_text()
    assert text.count(safeguard) == 1, f"{file.name} has changed. Take the safeguard out in another way."
    file.write_text(text.replace(safeguard, instead))


async def is_found(source, check, words, faults=(), layout=ON_PROXMOX):
    """Runs until the check finds a breach with these words, or else to the end."""

    def is_there():
        # The witnesses' threads go on adding records, so the check gets a copy.
        so_far = history.before_the_restore()
        return bool(so_far.of("caps")) and any(words in breach for breach in check(so_far))

    history = History()
    options = {"jobs": 300, "faults": 60 if faults else 0, "only": faults, "layout": layout}
    async with background(run_seed(source.parent, history, 0, source=source, project_share=0, **options)) as (
        run,
    ):
        while not (run.done() or is_there()):
            await asyncio.wait([run], timeout=0.5)
        run.cancel()
        with suppress(asyncio.CancelledError):
            await run
    return is_there()


async def test_without_the_token_check_two_attempts_are_seen_at_once(source):
    # A token is checked by each write, and by the worker, which drops an attempt that has lost it.
    mutate(source / "guestyard/store/lua/lib/workers.lua", "job.token == token", "job.token")
    mutate(source / "guestyard_worker/engine/arq_worker.py", "self._places_by_token.get(token)", "None")
    assert await is_found(source, promises.one_guest_and_one_attempt, "", ["worker SIGSTOP"])


async def test_without_once_only_ids_a_command_is_seen_to_run_twice(source):
    runner = source / "guestyard_vmpool/runner"
    mutate(runner / "state.py", " | os.O_EXCL", "")
    mutate(runner / "calls.py", "if call_id in self._calls:", "if False:")
    assert await is_found(source, promises.commands_run_once, "ran the command", ["link cut"])


@pytest.mark.parametrize(
    ("first_cap", "check", "words"),
    [
        (10, caps.no_cap_exceeded, "the deployment had"),
        (24, caps.replaced_caps_stay_replaced, "the deployment grew"),
    ],
)
async def test_without_the_cap_too_many_guests_are_seen(source, monkeypatch, first_cap, check, words):
    # Well below what the instances' caps allow together.
    monkeypatch.setitem(editions.CAPS[0], "deployment", first_cap)
    monkeypatch.setitem(editions.CAPS[1], "deployment", 10)
    mutate(source / "guestyard/store/lua/lib/guests.lua", "rules.limits.guests or math.huge", "math.huge")
    assert await is_found(source, check, words)


async def test_if_a_failed_save_is_ignored_a_done_job_is_seen_to_lack_its_files(source):
    saves = source / "guestyard_worker/saves"
    mutate(saves / "saver.py", "stop=lambda _: time.monotonic() >= until", "stop=lambda _: True")
    mutate(saves / "project_folder.py", "if result.is_whole or outcome.state is not State.DONE:", "if True:")
    words = "is done, and its files lack"
    assert await is_found(source, saved_work.done_means_saved, words, ["blob store full"], ON_SANDBOXES)


async def test_if_any_worker_takes_any_job_one_is_seen_to_fail_for_no_cause(source):
    mutate(
        source / "guestyard/store/lua/begin.lua", "#lacking(args.abilities, attempt_needs(job)) > 0", "false"
    )
    assert await is_found(source, endings.every_ending_has_a_cause, "with no cause", layout=ON_SANDBOXES)
