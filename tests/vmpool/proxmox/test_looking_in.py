"""Terminals and ports on both of Proxmox's paths."""

import os

import pytest

from guestyard import ApiError
from guestyard_vmpool.runner.tls_links import PORT
from tests.vmpool.proxmox.test_direct_link import network  # noqa: F401
from tests.worker.visits.rig import ECHO, START_SERVERS, output_of, read_all


@pytest.mark.slow
@pytest.mark.parametrize("link", ["direct", "agent"])
async def test_both_work_and_the_runners_own_port_is_not_forwarded(request, stand_in, deploy, link):
    pve = stand_in(machines=request.getfixturevalue("network")) if link == "direct" else stand_in()
    yard = await deploy(instances={"pve": pve.instance()}).serve()
    client, data = yard.client(), os.urandom(200_000)
    job = await client.submit(manual=True, setup=[START_SERVERS])

    assert await output_of(client, job, "until [ -e /tmp/listening ]; do sleep 0.1; done; echo up") == "up"
    async with client.connect(job.id, ECHO) as connection:
        await connection.send(data)
        await connection.end()
        assert await read_all(connection) == data
    with pytest.raises(ApiError, match="not the guest's own"):
        async with client.connect(job.id, PORT):
            pass
    assert [guest.link for guest in (await client.pool()).guests] == [link]
