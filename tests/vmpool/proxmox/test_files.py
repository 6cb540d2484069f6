import os

import pytest


@pytest.mark.slow
async def test_an_upload_and_a_project_pass_through_proxmox(pve, deploy, tmp_path):
    yard, data = await deploy(instances={"pve": pve.instance()}).serve(), os.urandom(200_000)
    (tmp_path / "données").write_bytes(data)
    await yard.run(script="cp données copy", files=[tmp_path / "données"], project="work")
    job = await yard.run(script="cmp données copy && rm données", project="work")

    (copy,) = await yard.client().download_all(job.id, tmp_path / "out")
    assert (copy.name, copy.read_bytes()) == ("copy", data)
