import asyncio
import signal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from guestyard_worker.engine.arq_worker import StreamWorker
from tests.rig.basics import free_port, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import Raw, call, say, shell


@pytest.fixture
async def get():
    async with httpx.AsyncClient(verify=False) as http:
        yield http.get


@pytest.fixture
def scrape(get):
    async def scrape(url):
        """Samples by name, without the prefix, and label values in the order of their names."""
        families = text_string_to_metric_families((await get(f"{url}/metrics")).text)
        samples = (sample for family in families for sample in family.samples)
        return {
            (s.name.removeprefix("guestyard_"), *(s.labels[name] for name in sorted(s.labels))): s.value
            for s in samples
        }

    return scrape


@pytest.mark.slow
async def test_the_api_and_a_worker_count_what_happened(deploy, model, scrape):
    port = free_port()
    yard = deploy(instances={"local": sandboxes(1)}, worker={"metrics_port": port})
    await yard.start()
    replies = iter([Raw(b"", 503), shell("false"), call("made_up"), say("Done.")])
    done = await yard.run(model.script(lambda _: next(replies)))
    await yard.client().get(done.id)
    running = await yard.reaches(await yard.client().submit(script="sleep 999"), "running")
    queued = await yard.client().submit(script="true")

    busy = await scrape(yard.url)
    assert [busy["jobs", state] for state in ("queued", "running", "waiting")] == [1, 1, 0]
    assert (
        busy["guests", "local", "running"],
        busy["instance_max_guests", "local"],
        busy["ready_jobs",],
    ) == (1, 1, 1)
    assert min(busy["queue_oldest_age_seconds",], busy["job_oldest_step_age_seconds",]) > 0
    await yard.client().cancel(running.id)
    await yard.final(queued)

    api, worker = await scrape(yard.url), await scrape(f"http://127.0.0.1:{port}")
    expected = {
        ("jobs_finished_total", "completed", "done"): 2,
        ("jobs_finished_total", "user", "cancelled"): 1,
        ("jobs_finished_total", "guest_lost", "failed"): 0,
        ("leases_total", "cold", "local"): 3,
        ("queue_wait_seconds_count",): 3,
        ("guest_start_seconds_bucket", "900.0"): 3,
        ("cancel_seconds_count",): 1,
        ("queue_oldest_age_seconds",): 0,
        ("http_requests_total", "GET", "/v1/jobs/{job_id}", "200"): 1,
        ("model_calls_total", "scripted", "ok"): 3,
        ("model_calls_total", "scripted", "error"): 1,
        ("model_tokens_total", "prompt", "scripted"): 300,
        ("tool_calls_total", "failed", "shell"): 1,
        ("tool_calls_total", "refused", "unknown"): 1,
    }
    assert {name: (api | worker).get(name) for name in expected} == expected
    assert not [name for name in api | worker if done.id in str(name) or "alice" in name]


@pytest.mark.slow
async def test_a_job_that_is_done_at_a_limit_is_counted(yard, model, scrape):
    await yard.run(model.script(shell("true"), say("So far.")), limits={"steps": 1})
    assert (await scrape(yard.url))["jobs_finished_total", "step_limit", "done"] == 1


@pytest.mark.slow
async def test_neither_a_kept_job_nor_a_manual_one_between_calls_has_stalled(yard, scrape):
    client = yard.client()
    await client.wait((await client.submit(script="true", keep="always")).id)
    manual = await client.submit(manual=True)
    await client.guest_of(manual.id).run("true")
    await asyncio.sleep(0.1)
    seen = await scrape(yard.url)
    assert seen["job_oldest_step_age_seconds",] == seen["jobs_off_the_clock",] == 0
    assert seen["kept_jobs",] == 1


async def test_a_wait_for_a_turn_at_the_model_is_no_stall(deploy, scrape):
    yard = await deploy().serve(worker=False)
    deployment, _ = await yard.store.guests.records()
    await yard.store.guests.surveyed(deployment, "local", strangers=0)
    await yard.client().submit(script="true")
    intake = yard.store.intake("worker")
    attempt = await intake.begin((await intake.read(1, 1))[0])

    async def stalled_and_waiting():
        seen = await scrape(yard.url)
        return seen["job_oldest_step_age_seconds",], seen["jobs_off_the_clock",]

    await attempt.record(clock="stop")
    await asyncio.sleep(0.2)
    assert await stalled_and_waiting() == (0, 1)
    await attempt.record(clock="run")
    stalled, waiting = await stalled_and_waiting()
    assert (stalled <= (await yard.store.jobs.get(attempt.job.id)).seconds + 0.01, waiting) == (True, 0)


async def test_a_full_redis_is_still_reported(deploy, own_redis, scrape):
    yard = await deploy(own_redis.url).serve(worker=False)
    own_redis.client.config_set("maxmemory", 1000)
    seen = await scrape(yard.url)
    assert seen["redis_used_bytes",] > seen["redis_max_bytes",] == 1000


@pytest.mark.slow
async def test_one_replica_reports_the_deployment_and_another_takes_over_from_it(deploy, scrape):
    yard = deploy(worker={"lease_seconds": 3})
    first, second, worker = await asyncio.gather(
        yard.start_api(), yard.start_api(free_port()), yard.start_worker()
    )
    job = await yard.reaches(await yard.client().submit(script="sleep 999"), "running")
    assert [(await scrape(api.url)).get(("jobs", "running")) for api in (first, second)] == [1, None]

    first.signal(signal.SIGKILL)
    worker.kill()
    await yard.start_worker()

    async def reports_a_take_over():
        return (await scrape(second.url)).get(("takeover_seconds_count",)) == 1

    await until(reports_a_take_over)
    assert (await scrape(second.url))["takeover_seconds_sum",] >= 3
    assert (await yard.store.jobs.get(job.id)).attempts == 2


@pytest.mark.slow
async def test_a_scrape_costs_the_same_however_many_jobs_there_are(deploy, own_redis, monkeypatch):
    monkeypatch.setattr("guestyard.store.SWEEP_SECONDS", 3600)
    yard = await deploy(own_redis.url, worker={"lease_seconds": 3600}).serve(worker=False)
    costs = []
    for jobs in (1, 1, 150):
        for _ in range(jobs):
            await yard.client().submit(script="true")
        before = own_redis.client.info()["total_commands_processed"]
        await yard.http().get("/metrics")
        costs.append(own_redis.client.info()["total_commands_processed"] - before)
    assert costs[1] == costs[2]


async def test_a_workers_readiness_follows_redis_and_its_liveness_follows_its_loops(
    deploy, own_redis, get, monkeypatch
):
    port, intake_dies = free_port(), asyncio.Event()
    monkeypatch.setattr(StreamWorker, "main", lambda _: intake_dies.wait())
    yard = await deploy(own_redis.url, worker={"metrics_port": port}).serve()

    async def probes():
        return [(await get(f"http://127.0.0.1:{port}/{path}")).status_code for path in ("healthz", "readyz")]

    assert await probes() == [200, 200]
    own_redis.kill()
    assert await probes() == [200, 503]
    assert (await get(f"{yard.url}/metrics")).status_code == 200
    own_redis.start()
    intake_dies.set()
    assert await probes() == [503, 503]
