"""A real Prometheus scrapes two APIs and two workers, each a process."""

import asyncio
import json
import re

import pytest

from tests.ops.monitoring.prometheus import ROOT, Prometheus, promtool
from tests.rig.basics import free_port, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import Raw, say, shell
from tests.rig.proxmox import StandIn

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

DASHBOARD = json.loads((ROOT / "ops/dashboard.json").read_text())
LOAD = {
    'sum(guestyard_jobs{state="running"})': 2,
    'sum(guestyard_jobs{state="queued"})': 3,
    'sum(guestyard_jobs_finished_total{reason="completed"})': 6,
    'sum(guestyard_guests{instance="local"})': 2,
    "sum(guestyard_instance_max_guests)": 3,
    "sum(guestyard_leases_total)": 8,
    "sum(guestyard_ready_jobs)": 2,
    "sum(guestyard_workers)": 2,
    'sum(guestyard_model_calls_total{outcome="ok"})': 2,
    # A series for each worker and instance: none is written over by another process.
    "count(guestyard_guests_reaped_total)": 4,
}
STATS = {
    "Running jobs": 2,
    "Queued jobs": 3,
    "Guests": 2,
    "Workers": 2,
    "Instances down": 0,
    "Admission paused": 0,
}


@pytest.fixture
def pve():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def ports():
    return {name: free_port() for name in ("api", "other-api", "worker", "other-worker")}


@pytest.fixture
async def prometheus(tmp_path, ports):
    server = Prometheus(tmp_path, ports.values())
    yield server
    await server.close()


def panel_queries():
    """With the variables as Grafana fills them in for "All"."""
    everything = next(each for each in DASHBOARD["templating"]["list"] if each["name"] == "namespace")
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            query = target["expr"].replace("$namespace", everything["allValue"])
            yield panel["title"], query.replace("$__rate_interval", "5m")


async def put_under_load(yard, model):
    client = yard.client()
    replies = iter([Raw(b"", 503), shell("true"), say("Done.")])
    jobs = [
        await client.submit(model.script(lambda _: next(replies)), image="ubuntu"),
        await client.submit(script="true", image="vm"),
        *[await client.submit(script="true", image="ubuntu") for _ in range(4)],
    ]
    for job in jobs:
        await yard.reaches(job, "done", seconds=120)
    for _ in range(5):
        await client.submit(script="sleep 999", image="ubuntu")


async def check_names(prometheus, query):
    """A misspelt metric or label is no error to Prometheus: it matches nothing, or merges everything."""
    labels = {"namespace"}
    names = re.findall(r"guestyard_\w+", query)
    assert names, query
    for name in names:
        series = await prometheus.get("series", **{"match[]": name})
        assert series, f"{name} does not exist, in {query}"
        labels.update(*series)
    used = re.findall(r'(\w+)(?:=~?|!~|!=)"', query)
    for group in re.findall(r"\b(?:by|on) \(([^)]*)\)", query):
        used += group.split(", ")
    assert set(used) <= labels, query


async def check_dashboard(prometheus):
    for title, query in panel_queries():
        await check_names(prometheus, query)
        # A subquery has no rate until two of its steps have passed.
        await until(lambda query=query: prometheus.values(query), 60, f"data in {title}: {query}")
    await prometheus.shows({dict(panel_queries())[title]: value for title, value in STATS.items()})


async def check_alerts(prometheus):
    rules = await prometheus.rules()
    assert rules
    for rule in rules:
        await check_names(prometheus, rule["query"])
        assert (rule["health"], await prometheus.values(rule["query"])) == ("ok", []), rule["name"]


async def test_prometheus_sees_a_deployment_rightly_and_answers_every_query(
    pve, deploy, model, ports, prometheus
):
    yard = deploy(
        api={"port": ports["api"]},
        instances={"local": sandboxes(2), "pve": pve.instance(1, images={"vm": {}})},
        limits={"guests": 3},
    )
    apis = await asyncio.gather(yard.start_api(), yard.start_api(ports["other-api"]))
    await asyncio.gather(
        prometheus.ready(),
        yard.start_worker(GUESTYARD_WORKER__METRICS_PORT=str(ports["worker"])),
        yard.start_worker(GUESTYARD_WORKER__METRICS_PORT=str(ports["other-worker"])),
    )
    await put_under_load(yard, model)
    await prometheus.shows(LOAD | {"sum(up)": 4})

    for port in ports.values():
        page = (await yard.http(url=f"http://127.0.0.1:{port}").get("/metrics")).text
        assert "guestyard_" in page
        await asyncio.to_thread(promtool, "check", "metrics", page=page)
    await check_dashboard(prometheus)
    await check_alerts(prometheus)

    [series] = (await prometheus.get("query", query="guestyard_workers"))["result"]
    [reporter] = [api for api in apis if api.url.endswith(series["metric"]["instance"])]
    reporter.kill()
    await prometheus.shows(LOAD | {"sum(up)": 3})
    await check_dashboard(prometheus)
    await check_alerts(prometheus)
