"""Files into a job and out of it, by every way that there is."""

import asyncio
import os
import time
from urllib.parse import quote

import pytest

from guestyard import ApiError, Client
from guestyard.types.errors import SetupError
from guestyard_vmpool.link.runner_client import RunnerClient
from tests.rig.basics import until
from tests.rig.deployment import secret
from tests.rig.model_server import say

ODD_FILES = {
    "with space.txt": b"a\r\nb\n",
    " leading and trailing ": b"x",
    "R\u00e9sum\u00e9/\u65e5\u672c\u8a9e \U0001f600.txt": "\u00e9".encode(),
    "Re\u0301sume\u0301.txt": b"decomposed",
    "windows\\style.txt": b"x",
    "q\"uo'te; #?%20&*.txt": b"x",
    "-rf": b"x",
    "empty": b"",
    "binary": bytes(range(256)) * 9,
    "a/b/c/deep": b"x",
    ".gitignore": b"*\n",
    ".gitattributes": b"* text eol=crlf export-ignore export-subst filter=x\n",
    "page.html": b"<script>alert(1)</script>$Format:%H$\n",
}
MAKE_ODD_FILES = f"""python3 - <<'END'
import pathlib
for name, content in {ODD_FILES!r}.items():
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_bytes(content)
END
chmod +x binary; echo scratch > /tmp/scratch"""
SHOW_FILES = "find . -type f -printf '%m ' -exec sha256sum {} \\; | sort"


@pytest.mark.slow
async def test_every_kind_of_name_and_file_survives_every_way_out_and_a_restore(yard, unzipped, tmp_path):
    first = await yard.run(script=f"{MAKE_ODD_FILES}; {SHOW_FILES}", project="odd")
    second = await yard.run(script=SHOW_FILES, project="odd")
    assert (second.report, second.saved.commit) == (first.report, first.saved.commit)
    assert first.files_note is None

    http, anybody, client = yard.http(), yard.http(None), yard.client()
    assert await unzipped(yard, first) == await unzipped(yard, second) == ODD_FILES
    listing = await client.files(first.id)
    assert {file.path: file.size for file in listing.files} == {k: len(v) for k, v in ODD_FILES.items()}
    assert [file.path for file in listing.files if file.executable] == ["binary"]
    for file in listing.files:
        by_key = await http.get(f"/v1/jobs/{first.id}/files/{quote(file.path)}")
        for response in (by_key, await anybody.get(file.url)):
            assert response.content == ODD_FILES[file.path]
            assert response.headers["Content-Type"] == "application/octet-stream"
            assert response.headers["Content-Disposition"].startswith("attachment; ")
    assert (await http.get(f"/v1/jobs/{first.id}/files/a%5Cb%5Cc%5Cdeep")).content == b"x"

    out = tmp_path / "out"
    written = await client.download_all(first.id, out)
    assert {str(path.relative_to(out)): path.read_bytes() for path in written} == ODD_FILES
    assert [path.name for path in written if os.access(path, os.X_OK)] == ["binary"]


@pytest.mark.slow
async def test_uploads_are_there_before_the_first_step_and_the_agent_is_told(yard, model, tmp_path):
    big = os.urandom(3 * 2**20)
    given = {"d\u00e9j\u00e0 vu.bin": big, "empty": b"", "run.sh": b"#!/bin/sh\necho ran\n"}
    for name, content in given.items():
        (tmp_path / name).write_bytes(content)
    files = [await yard.client().upload(tmp_path / name) for name in given]

    job = await yard.run(script="./run.sh; wc -c < empty; mv d*.bin back", files=files)
    assert job.report.split() == ["ran", "0"]
    await yard.client().download(job.id, "back", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == big

    task = model.script(say("Seen."))
    await yard.run(task, files=[files[2].id])
    system = model.requests_for(task)[0]["messages"][0]["content"]
    assert 'files are in the project folder: "run.sh"' in system
    assert "scratch work outside" in system


@pytest.mark.slow
async def test_a_job_whose_upload_is_gone_fails_and_says_so(deploy, tmp_path):
    yard = await deploy().serve(worker=False)
    (tmp_path / "a.txt").write_text("x")
    job = await yard.client().submit(script="echo ran", files=[tmp_path / "a.txt"])
    await yard.http().delete(f"/v1/uploads/{job.files[0].id}")
    await yard.serve_worker()

    job = await yard.final(job)
    assert (job.reason, "The upload a.txt is gone" in job.report) == ("start_failed", True)


@pytest.mark.slow
async def test_a_job_with_no_files_costs_one_request_and_touches_no_disk(yard, monkeypatch):
    operations, run = [], RunnerClient.run_with_data

    def counted(self, call_id, generation, request, *more):
        operations.append(request["operation"])
        return run(self, call_id, generation, request, *more)

    monkeypatch.setattr(RunnerClient, "run_with_data", counted)
    job = await yard.run(script="touch /tmp/scratch")

    assert operations == ["shell", "pack"]
    assert not {"work", "blobs"} & set(os.listdir(yard.settings.data_dir))
    assert ((await yard.client().get(job.id)).files_url, (await yard.client().files(job.id)).files) == (
        None,
        [],
    )
    with pytest.raises(ApiError, match="It left none"):
        await yard.client().download_zip(job.id, yard.folder / "none.zip")


@pytest.mark.slow
async def test_a_link_opens_one_thing_for_anybody_until_it_expires(deploy, monkeypatch):
    yard = await deploy().serve()
    job, other = [await yard.run(script="echo 1 > a; echo 2 > b") for _ in range(2)]
    anybody, listing = yard.http(None), await yard.client().files(job.id)
    link, zip_link = listing.files[0].url, (await yard.client().get(job.id)).files_url

    assert (await anybody.get(link)).text == "1\n"
    assert (await anybody.get(zip_link)).headers["Content-Type"] == "application/zip"
    assert zip_link == listing.zip_url == (await yard.client().jobs()).jobs[1].files_url
    expires = link.partition("token=")[2].partition("-")[0]
    for changed in (
        link.replace("/a?", "/b?"),
        link.replace(job.id, other.id),
        link.replace("/file/", "/zip/"),
        link.replace(f"={expires}", f"={int(expires) + 1}"),
        link.partition("?")[0],
        f"{link}\u00e9",
    ):
        assert (await anybody.get(changed)).status_code == 403
    for route in ("files", "files.zip", "files/a"):
        assert (await yard.http("bob").get(f"/v1/jobs/{job.id}/{route}")).status_code == 404
        assert (await anybody.get(f"/v1/jobs/{job.id}/{route}")).status_code == 401

    monkeypatch.setattr(time, "time", lambda: int(expires))
    assert "has expired" in (await anybody.get(link)).json()["detail"]
    assert (await anybody.get((await yard.client().get(job.id)).files_url)).status_code == 200


@pytest.mark.slow
async def test_links_start_with_the_public_url_and_a_new_secret_voids_them(deploy):
    yard = await deploy(public_url="https://yard.example/", link_secret="a" * 16).serve()
    job = await yard.run(script="touch a")
    link = (await yard.client().get(job.id)).files_url.removeprefix("https://yard.example")
    assert (await yard.http(None).get(link)).status_code == 200

    other = await deploy(namespace=yard.settings.namespace, link_secret="b" * 16).serve(worker=False)
    assert (await other.http(None).get(link)).status_code == 403


@pytest.mark.slow
async def test_files_expire_with_their_job_and_a_project_stays(deploy):
    yard = await deploy(retention={"job_seconds": 1}).serve()
    await yard.run(script="echo kept > a", project="lasting")

    await until(lambda: not list(yard.settings.data_dir.glob("blobs/*/jobs/*/*")))
    assert (await yard.run(script="cat a", project="lasting")).report.strip() == "kept"


@pytest.mark.slow
async def test_the_client_follows_no_link_in_the_folder_that_it_writes_to(yard, tmp_path):
    job = await yard.run(script="mkdir sub; echo new | tee top sub/file")
    out, outside = tmp_path / "out", tmp_path / "outside"
    for folder in (out, outside):
        folder.mkdir()
    (out / "top").symlink_to(outside / "top")
    (out / "sub").symlink_to(outside)

    with pytest.raises(SetupError, match=r"sub/file would land outside .* Files written: 1 of 2"):
        await yard.client().download_all(job.id, out)
    assert ((out / "top").read_text(), list(outside.iterdir())) == ("new\n", [])


async def test_the_synchronous_client_does_both_ends(yard, tmp_path):
    (tmp_path / "in.txt").write_text("abc")

    def both_ends():
        with Client(yard.url, secret("alice")) as client:
            job = client.wait(client.submit(script="rev in.txt > out.txt", files=[tmp_path / "in.txt"]).id)
            client.download_all(job.id, tmp_path / "out")

    await asyncio.to_thread(both_ends)
    assert (tmp_path / "out/out.txt").read_text().strip() == "cba"
