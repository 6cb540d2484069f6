import json
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
from obstore.store import S3Store

from tests.rig.basics import free_port, need

BUCKET = "yard"
LOGIN = {"access_key_id": "yard-id", "secret_access_key": "yard-secret"}


class S3Server:
    """A real SeaweedFS with one bucket, which checks each request's signature."""

    def __init__(self, folder):
        self.folder = folder
        self._ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        self._grpc_ports = {part: free_port() for part in self._ports}
        self.port = self._ports["s3"]
        self._process = None

    def settings(self, port=None):
        """A `[blobs]` table, under a prefix of its own. `port` is that of a relay to this server."""
        endpoint = f"http://127.0.0.1:{port or self.port}"
        return {"url": f"s3://{BUCKET}/{secrets.token_hex(4)}", "endpoint": endpoint, **LOGIN}

    def start(self):
        keys = {"accessKey": LOGIN["access_key_id"], "secretKey": LOGIN["secret_access_key"]}
        identity = {"name": "yard", "credentials": [keys], "actions": ["Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        with (self.folder / "weed.log").open("wb") as log:
            self._process = subprocess.Popen(self._command(), cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while not self._takes_writes():
            alive = self._process.poll() is None and time.monotonic() < deadline
            assert alive, (self.folder / "weed.log").read_text()[-3000:]
            time.sleep(0.1)
        return self

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        # It has no option for where these go.
        for part, port in self._grpc_ports.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def _command(self):
        options = [
            *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
            *("-volume.max=64", "-volume.minFreeSpace=100MiB", "-filer.localSocket=filer.sock"),
            *("-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0"),
        ]
        for part, port in self._ports.items():
            options += [f"-{part}.port={port}", f"-{part}.port.grpc={self._grpc_ports[part]}"]
        return [need("weed"), "server", *options]

    def _takes_writes(self):
        with suppress(Exception):
            httpx.post(f"http://127.0.0.1:{self._ports['filer']}/buckets/{BUCKET}/", verify=False)
            options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
            return S3Store.from_url(**self.settings(), **options).put("probe", b"probe")
        return False
