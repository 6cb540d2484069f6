"""Talks plain HTTP, so that the release and this version are asked in exactly the same way."""

import io
import json
import subprocess
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import quote

from tests.rig.basics import until


def git(folder, *arguments, given=None):
    done = subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def files_in(folder):
    """As {path: (content, executable)}, which is how these tests hold a job's files."""
    return {
        str(path.relative_to(folder)): (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in folder.rglob("*")
        if path.is_file() and ".git" not in path.parts
    }


def assert_holds(now, before, where="the answer"):
    """Fields may have been added. None may have gone or changed."""
    if isinstance(before, dict):
        for name, value in before.items():
            assert name in now, f"{where} lacks {name}"
            assert_holds(now[name], value, f"{where}.{name}")
    elif isinstance(before, list):
        assert len(now) == len(before), f"{where}: {now} was {before}"
        for number, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    else:
        assert now == before, f"{where}: {now!r} was {before!r}"


class Caller:
    def __init__(self, yard, key="alice"):
        self._http = yard.http(key)
        self._scratch = yard.folder

    async def send(self, method, path, **options):
        response = await self._http.request(method, path, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response

    async def get(self, path):
        return (await self.send("GET", path)).json()

    async def post(self, path, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return (await self.send("POST", path, json=body, headers=headers)).json()

    async def upload(self, name, content):
        return (await self.send("POST", "/v1/uploads", files={"file": (name, content)})).json()["id"]

    async def submit(self, key=None, **body):
        return (await self.post("/v1/jobs", key, **body))["id"]

    async def reaches(self, job_id, state="done"):
        async def look():
            job = await self.get(f"/v1/jobs/{job_id}")
            assert job["state"] == state or not job["finished_at"], job
            return job if job["state"] == state else None

        return await until(look, 90, f"job {job_id} to be {state}")

    async def run(self, key=None, **body):
        return (await self.reaches(await self.submit(key, **body)))["id"]

    async def commit(self, job_id):
        return (await self.get(f"/v1/jobs/{job_id}"))["saved"]["commit"]

    async def projects(self):
        return {each["name"]: each["commit"] for each in (await self.get("/v1/projects"))["projects"]}

    async def record(self, job_id):
        """All that is told of a finished job, less its links and the internal id of its save."""
        job = await self.get(f"/v1/jobs/{job_id}")
        del job["files_url"]
        if job["saved"]:
            del job["saved"]["id"]
        lines = (await self.send("GET", f"/v1/jobs/{job_id}/events")).text.splitlines()
        return {
            "job": job,
            "events": [json.loads(line[5:]) for line in lines if line.startswith("data:")],
            "transcript": await self.get(f"/v1/jobs/{job_id}/transcript"),
        }

    async def files(self, job_id):
        """The list, each single download and the zip must agree."""
        listed, files = (await self.get(f"/v1/jobs/{job_id}/files"))["files"], {}
        for each in listed:
            content = (await self.send("GET", f"/v1/jobs/{job_id}/files/{quote(each['path'])}")).content
            assert len(content) == each["size"]
            files[each["path"]] = content, each["executable"]
        if listed:
            answer = await self.send("GET", f"/v1/jobs/{job_id}/files.zip")
            with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
                assert files == {
                    info.filename: (archive.read(info), bool(info.external_attr >> 16 & 0o100))
                    for info in archive.infolist()
                    if not info.is_dir()
                }
        return files

    async def patched(self, files, job_id):
        """These files, after `git apply` of the job's diff."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        for path, (content, executable) in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
            (folder / path).chmod(0o755 if executable else 0o644)
        git(folder, "init", "--quiet")
        if patch := (await self.send("GET", f"/v1/jobs/{job_id}/diff")).content:
            git(folder, "apply", given=patch)
        return files_in(folder)

    async def clone(self, path):
        """The commits, newest first, and the files of the bundle at this path."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (folder / "bundle").write_bytes((await self.send("GET", path)).content)
        git(folder, "clone", "--quiet", "bundle", "clone")
        git(folder / "clone", "fsck", "--strict")
        return git(folder / "clone", "rev-list", "HEAD").split(), files_in(folder / "clone")
