"""Guests whose rule is "none". They ask only for a port of the test's own, where nothing listens."""

import pytest

from tests.rig.basics import free_port, need
from tests.rig.deployment import sandboxes


async def test_with_no_network_a_program_is_told_so_and_the_job_records_it(yard):
    need("curl")
    host = f"127.0.0.1:{free_port()}"
    job = await yard.run(setup=[f"curl -sS --noproxy '' https://{host}"], script="true")

    assert job.reason == "setup_failed"
    assert f"[Network: {host} is not allowed by this job's network rule." in job.report
    assert "it has no network" in job.report
    assert [(each.host, each.outcome) for each in job.network_use.hosts] == [(host, "refused")]


@pytest.mark.slow
async def test_a_worker_with_narrower_settings_than_the_api_narrows_the_job(deploy):
    need("curl")
    yard = await deploy(network="internet").serve(worker=False)
    host = f"127.0.0.1:{free_port()}"
    job = await yard.client().submit(script=f"echo $A; curl -s --noproxy '' http://{host}", network=[host])
    yard.configure(instances={"local": sandboxes(ubuntu={"network": "none", "env": {"A": "the image's"}})})
    await yard.serve_worker()

    report = (await yard.final(job)).report
    assert report.startswith(f"the image's\nGuestyard: {host} is not allowed by this job's network rule.")


@pytest.mark.slow
async def test_a_worker_without_isolation_refuses_a_job_that_has_a_rule(deploy):
    yard = await deploy().serve(worker=False)
    job = await yard.client().submit(script="echo ran", network="none")
    yard.configure(instances={"local": sandboxes() | {"isolation": False}})
    await yard.serve_worker()

    done = await yard.final(job)
    assert (done.reason, "no network rule can be enforced" in done.report) == ("start_failed", True)
