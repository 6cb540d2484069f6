"""A real Prometheus on loopback, with the project's rules."""

import json
import subprocess
from contextlib import suppress

import httpx

from tests.rig.basics import ROOT, free_port, need, until
from tests.rig.deployment import Process

ALERTS = ROOT / "ops/alerts.yaml"


def promtool(*arguments, page=""):
    done = subprocess.run([need("promtool"), *arguments], input=page, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self, folder, ports):
        scrape = {
            "job_name": "guestyard",
            "honor_labels": True,
            "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [scrape],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        command = [
            need("prometheus"),
            f"--config.file={folder}/prometheus.yaml",
            f"--storage.tsdb.path={folder}/series",
            f"--web.listen-address={address}",
        ]
        self._process = Process(command, folder / "prometheus.log")
        self._http = httpx.AsyncClient(base_url=f"http://{address}", timeout=60, verify=False)

    async def ready(self):
        async def look():
            assert self._process.popen.poll() is None, self._process.log.read_text()
            with suppress(httpx.TransportError):
                return (await self._http.get("/-/ready")).is_success

        await until(look, 60)

    async def get(self, path, **parameters):
        reply = await self._http.get(f"/api/v1/{path}", params=parameters)
        assert reply.is_success, (parameters, reply.text)
        return reply.json()["data"]

    async def values(self, query):
        return [float(each["value"][1]) for each in (await self.get("query", query=query))["result"]]

    async def shows(self, expected):
        """Waits until each query gives its one value, all at once."""
        seen = {}

        async def look():
            seen.update({query: await self.values(query) for query in expected})
            return seen == {query: [value] for query, value in expected.items()}

        await until(look, 60, what=[expected, "and saw", seen])

    async def rules(self):
        return [rule for group in (await self.get("rules"))["groups"] for rule in group["rules"]]

    async def close(self):
        self._process.kill()
        await self._http.aclose()
