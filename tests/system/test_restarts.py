"""Twenty jobs run on real processes while all of those are replaced, or Redis fails over."""

import asyncio
import signal

import pytest

from tests.rig.basics import free_port, until
from tests.rig.deployment import sandboxes
from tests.rig.gate import Gate
from tests.rig.model_server import repeat_result, shell
from tests.rig.redis_server import self_signed
from tests.rig.sentinel import SentinelSet

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

JOBS = 20


class Load:
    """Half of the jobs sit in one long command. The rest run one numbered command after another."""

    def __init__(self, yard, model):
        self._yard, self._model = yard, model
        self._gates = [Gate() for _ in range(JOBS // 2)]
        self._ending = False

    async def start(self):
        # A first connection, over TLS and by way of sentinels, can time out while twenty sandboxes start.
        await self._yard.redis.ping()
        client, script = self._yard.client(), self._model.script
        self._long = [await client.submit(script(shell(g.command), repeat_result)) for g in self._gates]
        self._busy = [await client.submit(script(self._count)) for _ in range(JOBS // 2)]
        for job in self._long:
            await self._yard.prints(job, "begun")
        await self.moves()
        self._jobs = [await self._yard.store.jobs.get(job.id) for job in self._long + self._busy]
        self._watching = [asyncio.create_task(self._watch(job)) for job in (self._long[0], self._busy[0])]
        return self

    async def moves(self):
        """Waits until each busy job has taken another step."""
        before = [len(self._model.requests_for(job.task)) for job in self._busy]
        for job, asked in zip(self._busy, before, strict=True):
            await until(lambda job=job, asked=asked: len(self._model.requests_for(job.task)) > asked, 90)

    async def ends_with_nothing_lost_or_repeated(self):
        self._ending = True
        for gate in self._gates:
            await gate.open()
        ended = [await self._yard.final(job, 90) for job in self._jobs]
        assert [(job.state, job.guest.id) for job in ended] == [("done", job.guest.id) for job in self._jobs]
        assert {job.report for job in ended[: JOBS // 2]} == {"Saw: begun\nruns: 1"}
        for job in ended[JOBS // 2 :]:
            assert job.report.split() == ["Saw:", "runs:", *map(str, range(job.steps - 2))]
        for job, watching in zip((self._long[0], self._busy[0]), self._watching, strict=True):
            assert await watching == [event["id"] for event in await self._yard.events(job)]
        await self._yard.settles()
        assert await self._yard.redis.xlen(self._yard.key("ready")) == 0
        return ended

    def _count(self, request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if results and results[-1].startswith("runs:"):
            return repeat_result(request)
        return shell("echo runs: $(cat runs)" if self._ending else f"echo {len(results)} >> runs; sleep 0.5")

    async def _watch(self, job):
        return [event.id async for event in self._yard.client().events(job.id)]


def room(**worker):
    limits, agent = {"job_steps": 1000}, {"review": "off", "stock_steps": 1000}
    return {"instances": {"local": sandboxes(JOBS)}, "limits": limits, "agent": agent, "worker": worker}


async def stop(process):
    process.signal(signal.SIGTERM)
    assert await process.exited() == 0


async def test_a_rolling_restart_loses_no_job_and_repeats_no_command(deploy, model):
    # No lease runs out, so each job moves on only if it is handed over.
    yard, ports = deploy(**room(lease_seconds=3600, max_jobs=JOBS // 2)), [None, free_port()]
    apis = await asyncio.gather(*map(yard.start_api, ports))
    workers = await asyncio.gather(yard.start_worker(), yard.start_worker())
    load = await Load(yard, model).start()

    for worker, api, port in zip(workers, apis, ports, strict=True):
        await asyncio.gather(yard.start_worker(), stop(api))
        await asyncio.gather(yard.start_api(port), stop(worker))
        await load.moves()

    assert {job.attempts for job in await load.ends_with_nothing_lost_or_repeated()} == {2}


@pytest.fixture
async def sentinels(tmp_path):
    made = SentinelSet(tmp_path / "redis", pem=self_signed(tmp_path / "redis.pem"))
    try:
        yield await made.start()
    finally:
        made.close()


async def test_a_fail_over_to_a_replica_that_has_caught_up_does_the_same(sentinels, deploy, model, tmp_path):
    yard = deploy(sentinels.url(), redis_ca_file=str(tmp_path / "redis.pem"), **room(max_jobs=JOBS // 2))
    processes = await yard.start(workers=2)
    load = await Load(yard, model).start()
    await sentinels.can_fail_over()

    await sentinels.hold_writes()
    sentinels.primary.kill()
    for process in processes:
        assert (await process.logged("redis_failed_over"))["port"] == sentinels.replica.port
    await load.moves()

    await load.ends_with_nothing_lost_or_repeated()
    assert (await yard.run(script="echo after")).report == "after"
    assert [process.popen.poll() for process in processes] == [None] * 3
