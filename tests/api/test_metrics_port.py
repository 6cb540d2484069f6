"""`api.metrics_port` takes /metrics off the port that the public reaches."""

import pytest

from guestyard.types.errors import SetupError
from tests.rig.basics import free_port


async def test_the_metrics_are_on_the_apis_port_by_default(deploy):
    yard = await deploy().serve(worker=False)
    assert (await yard.http(None).get("/metrics")).status_code == 200


async def test_a_metrics_port_has_the_metrics_and_nothing_else(deploy):
    port = free_port()
    yard = await deploy(api={"metrics_port": port}).serve(worker=False)
    public, private = yard.http("admin"), yard.http("admin", f"http://127.0.0.1:{port}")

    assert [(await public.get(path)).status_code for path in ("/metrics", "/readyz")] == [404, 200]
    assert 'route="/readyz",status="200"' in (await private.get("/metrics")).text
    for path in ("/v1/jobs", "/openapi.json", "/"):
        assert (await private.get(path)).status_code == 404


async def test_a_metrics_port_that_is_taken_stops_the_start_by_name(deploy):
    port = free_port()
    with pytest.raises(SetupError, match=rf"api\.metrics_port: cannot listen on 127\.0\.0\.1:{port}"):
        await deploy(api={"port": port, "metrics_port": port}).serve(worker=False)
