"""deploy/compose.yaml as Compose reads it. Its services run without Docker."""

import asyncio
import json
import subprocess

import pytest

from guestyard import AsyncClient
from tests.deploy.cluster import ROOT
from tests.rig.basics import need
from tests.rig.deployment import secret, to_toml
from tests.worker.visits.rig import seen_in_a_terminal

pytestmark = pytest.mark.slow


def read(**variables):
    command = [need("docker-compose"), "--file", ROOT / "deploy/compose.yaml", "config", "--format=json"]
    return subprocess.run(command, capture_output=True, text=True, env=variables)


def test_a_missing_variable_is_refused_by_name():
    done = read(SETTINGS_FOLDER="/settings")
    assert done.returncode != 0
    assert "REDIS_PASSWORD" in done.stderr


async def test_the_services_start_pass_their_checks_and_run_a_job(pve, containers):
    folder = containers.new_folder()
    (folder / "ca.pem").write_bytes(pve.certificates.ca_file.read_bytes())
    instances, keys = {"pve": pve.instance(ca_file="ca.pem")}, {"a": {"secret": secret("a")}}
    (folder / "guestyard.toml").write_text(f"instances = {to_toml(instances)}\nkeys = {to_toml(keys)}\n")
    project = json.loads(read(SETTINGS_FOLDER=str(folder), REDIS_PASSWORD="password").stdout)
    volumes = {name: containers.new_folder() for name in project["volumes"]} | {str(folder): folder}

    def mounts(service):
        return [
            (
                volumes.get(each.get("source")) or containers.new_folder(),
                each["target"],
                each.get("read_only"),
            )
            for each in service["volumes"]
        ]

    async def start(name, port):
        service = project["services"][name]
        environment = {k: v.replace("redis:6379", address) for k, v in service["environment"].items()}
        url = await containers.start_role(service["command"], environment, mounts(service))
        *program, code = service["healthcheck"]["test"][1:]
        assert f"http://127.0.0.1:{port}" in code
        check = containers.start([*program, code.replace(f"http://127.0.0.1:{port}", url)], {}, [])
        assert await check.exited() == 0
        return url

    redis = project["services"]["redis"]
    address = await containers.start_redis([*redis["command"], "--dir", "/data"], {}, mounts(redis))
    url, _ = await asyncio.gather(start("api", 8400), start("worker", 9400))
    async with AsyncClient(url, secret("a")) as client:
        job = await client.wait((await client.submit(script="echo $((6 * 7))")).id)
    assert (job.state, "42" in job.report) == ("done", True)
    assert await seen_in_a_terminal(url, secret("a"), "echo $((6 * 8))") == "48"
