import asyncio
import resource

import pytest

from guestyard.common.tasks import background
from guestyard.types.errors import StoreUnavailableError
from guestyard_api.web import event_stream, hub
from tests.rig.basics import until


class HeldReads:
    """A job store whose reads end when the test says so."""

    def __init__(self):
        self.reads = []

    async def events(self, job_id, after):
        self.reads.append(read := asyncio.Future())
        return await read

    async def listen(self, on_event, on_connect):
        self.publish = on_event
        await asyncio.Event().wait()


@pytest.fixture
async def held():
    jobs = HeldReads()
    jobs.hub = hub.Hub(jobs)
    async with background(jobs.hub.run()):
        yield jobs


async def asking(held, *cursors, reads):
    tasks = [asyncio.create_task(held.hub.events("job", after)) for after in cursors]
    await until(lambda: len(held.reads) >= reads)
    assert len(held.reads) == reads
    return tasks


async def test_watchers_share_a_read_that_outlives_the_one_who_began_it(held):
    first, second, behind = await asking(held, 5, 5, 2, reads=2)
    first.cancel()
    held.reads[0].set_result("after 5")
    held.reads[1].set_result("after 2")

    assert (await second, await behind) == ("after 5", "after 2")


async def test_a_read_that_began_before_an_event_or_has_failed_is_not_shared(held):
    (early,) = await asking(held, 5, reads=1)
    held.publish("job", False)
    (late,) = await asking(held, 5, reads=2)
    held.reads[0].set_result("nothing")
    held.reads[1].set_exception(StoreUnavailableError())
    assert await early == "nothing"
    with pytest.raises(StoreUnavailableError):
        await late

    (again,) = await asking(held, 5, reads=3)
    held.reads[2].set_result("the event")
    assert await again == "the event"


async def test_a_quiet_stream_is_kept_alive_and_asks_proxies_not_to_buffer(deploy, monkeypatch):
    monkeypatch.setattr(hub, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(event_stream, "KEEPALIVE_SECONDS", 0.05)
    yard = await deploy().serve(worker=False)
    job = await yard.client().submit(script="true")

    async with yard.http().stream("GET", f"/v1/jobs/{job.id}/events") as response:
        lines = response.aiter_lines()
        assert await anext(lines) == "event: state"
        while await anext(lines) != ": ping":
            pass
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert response.headers["X-Accel-Buffering"] == "no"


@pytest.mark.slow
async def test_an_api_started_with_a_low_limit_of_open_files_raises_it(deploy):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    yard = deploy()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
    try:
        api = yard.spawn("api")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    await api.logged("api_started")

    assert resource.prlimit(api.popen.pid, resource.RLIMIT_NOFILE) == (hard, hard)
