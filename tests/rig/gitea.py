"""A real Gitea on loopback, and a proxy in front of it that can hold one request back."""

import asyncio
import base64
import io
import os
import secrets
import shutil
import subprocess
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import h11
import httpx

from tests.rig.basics import OPS_TOOLS, free_port, need, until

NOBODY = 65534
PASSWORD = "a password for tests"
SCOPES = ["write:repository", "write:user", "write:organization"]
SETTINGS = """\
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[indexer]
ISSUE_INDEXER_TYPE = db
[attachment]
MAX_SIZE = 2
[cron.update_checker]
ENABLED = false
"""


class GiteaServer:
    """`root` is its administrator. Guestyard gets the token of `bot`, an ordinary user."""

    def __init__(self):
        program = need("gitea", OPS_TOOLS.parents[1] / "gitea/bin")
        # Gitea refuses to run as root, and nobody else can enter pytest's folders or root's home.
        self._user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        self.folder = Path(tempfile.mkdtemp(prefix="guestyard-gitea-"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._process = None
        shutil.copy(program, self.folder / "gitea")
        (self.folder / "app.ini").write_text(SETTINGS.format(folder=self.folder, port=self.port))
        for path in [self.folder, *self.folder.iterdir()] if self._user else ():
            os.chown(path, NOBODY, NOBODY)

    def start(self):
        assert self._run("migrate").wait() == 0, self._log()
        login = ["--username", "root", "--password", PASSWORD, "--email", "root@example.invalid"]
        made = self._run("admin", "user", "create", *login, "--admin", "--must-change-password=false")
        assert made.wait() == 0, self._log()
        self._process = self._run("web")
        deadline = time.monotonic() + 90
        while not self._answers():
            assert self._process.poll() is None, self._log()
            assert time.monotonic() < deadline, self._log()
            time.sleep(0.05)
        self.token = self.new_token(self.new_user("bot"))
        return self

    def call(self, user, method, path, **request):
        url = path if path.startswith("http") else f"{self.url}/api/v1{path}"
        return httpx.request(method, url, auth=(user, PASSWORD), timeout=60, verify=False, **request)

    def new_user(self, name=None, **fields):
        name = name or f"user-{secrets.token_hex(4)}"
        user = {"username": name, "password": PASSWORD, "email": f"{name}@example.invalid"}
        self.call(
            "root", "POST", "/admin/users", json=user | {"must_change_password": False} | fields
        ).raise_for_status()
        return name

    def new_token(self, user, scopes=SCOPES):
        token = {"name": secrets.token_hex(4), "scopes": scopes}
        return self.call(user, "POST", f"/users/{user}/tokens", json=token).json()["sha1"]

    def settings(self, **changes):
        return {"url": self.url, "token": self.token, "wait_seconds": 60} | changes

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *arguments):
        environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.folder), "USER": "git"}
        command = [self.folder / "gitea", "--config", self.folder / "app.ini", *arguments]
        with (self.folder / "gitea.log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log, **self._user
            )

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v1/version", verify=False).is_success

    def _log(self):
        return (self.folder / "gitea.log").read_text()


class Snag:
    """Holds back the first request that starts with `method` and holds `path`, or with `after`, its reply."""

    def __init__(self, method, path, after):
        self.method, self.path, self.after = method.encode(), path.encode(), after
        self.reached, self.released, self.answered = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def catches(self, data):
        line = data.partition(b"\r\n")[0]
        return not self.reached.is_set() and line.startswith(self.method) and self.path in line

    async def hold(self):
        self.reached.set()
        await self.released.wait()


async def _whole_requests(reader):
    """Gitea would never answer a request whose sender was killed between its head and its body."""
    parser, pieces = h11.Connection(h11.SERVER), []
    while piece := await reader.read(2**16):
        pieces.append(piece)
        parser.receive_data(piece)
        if any(isinstance(event, h11.EndOfMessage) for event in iter(parser.next_event, h11.NEED_DATA)):
            yield b"".join(pieces)
            parser, pieces = h11.Connection(h11.SERVER), []


class GiteaProxy:
    """What it held back goes on to Gitea when released, even if the sender is dead by then."""

    def __init__(self, gitea):
        self.is_down = False
        self._gitea = gitea
        self._snag = None
        self._tasks = set()

    async def start(self, tls=None):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def snag(self, method, path, after=False):
        self._snag = Snag(method, path, after)
        return self._snag

    async def aclose(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        if self.is_down:
            writer.close()
        else:
            self._tasks.add(asyncio.create_task(self._relay(reader, writer)))

    async def _relay(self, reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", self._gitea.port)
        caught = []

        async def forth():
            async for data in _whole_requests(reader):
                if (snag := self._snag) and snag.catches(data):
                    caught.append(snag)
                    if not snag.after:
                        await snag.hold()
                requests.write(data)

        async def back():
            while data := await replies.read(2**16):
                if caught and not data.startswith(b"HTTP/1.1 100"):
                    snag = caught.pop()
                    snag.answered.set()
                    await snag.hold()
                writer.write(data)
            writer.close()

        try:
            await asyncio.gather(forth(), back(), return_exceptions=True)
        finally:
            writer.close()
            requests.close()


class Published:
    """A job's release and repository, as one Gitea user sees them."""

    def __init__(self, gitea, job, user="root"):
        assert job.release_url, job.release_note
        self._gitea, self._job, self._user = gitea, job, user
        self.repository = job.release_url.removeprefix(f"{gitea.url}/").partition("/releases/")[0]

    def call(self, method, path="", **request):
        return self._gitea.call(self._user, method, f"/repos/{self.repository}{path}", **request)

    def releases(self):
        return self.call("GET", "/releases").json()

    def release(self):
        (found,) = [each for each in self.releases() if each["tag_name"] == f"job-{self._job.id}"]
        assert found["html_url"] == self._job.release_url
        return found

    def zip(self):
        (asset,) = self.release()["assets"]
        return self._gitea.call(self._user, "GET", asset["browser_download_url"]).content

    def files(self):
        archive = zipfile.ZipFile(io.BytesIO(self.zip()))
        return {name: archive.read(name).decode() for name in archive.namelist()}

    def main(self):
        return self.call("GET", "/commits", params={"sha": "main", "stat": False}).json()[0]["sha"]

    def commit(self, path, text):
        body = {"content": base64.b64encode(text.encode()).decode(), "branch": "main"}
        if (there := self.call("GET", f"/contents/{path}")).is_success:
            body["sha"] = there.json()["sha"]
        made = self.call("PUT" if "sha" in body else "POST", f"/contents/{path}", json=body)
        return made.raise_for_status().json()["commit"]["sha"]


async def published(yard, job):
    async def look():
        seen = await yard.store.jobs.get(job.id)
        return seen.release_url and seen

    return await until(look, 60, "the release")
