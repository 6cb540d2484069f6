import pytest

from tests.rig.basics import until


async def upload(http, name="a.txt", content=b"x"):
    return await http.post("/v1/uploads", files={"file": (name, content)})


def stored(yard):
    return sorted((yard.settings.data_dir / "blobs").glob("*/uploads/*"))


def multipart(filename, content=b"x", end=b"\r\n--b--\r\n"):
    head = b'--b\r\nContent-Disposition: form-data; name="file"; ' + filename + b"\r\n\r\n"
    return {"content": head + content + end, "headers": {"Content-Type": "multipart/form-data; boundary=b"}}


@pytest.fixture
async def api(deploy):
    return await deploy(files={"upload_mb": 1, "upload_mb_per_owner": 2, "uploads_per_owner": 5}).serve(
        worker=False
    )


async def test_only_its_owner_can_name_or_delete_an_upload(api):
    alice, bob = api.http(), api.http("bob")
    file = (await upload(alice, "Übersicht 1.csv", b"a,b\n")).json()
    assert file | {"id": 0} == {"id": 0, "name": "Übersicht 1.csv", "size": 4, "content_type": "text/csv"}
    body = {"script": "true", "files": [file["id"], file["id"]]}

    assert (await alice.post("/v1/jobs", json=body)).json()["files"] == [file]
    refused = await bob.post("/v1/jobs", json=body)
    assert (refused.status_code, refused.json()["field"]) == (422, "files")
    assert (await bob.delete(f"/v1/uploads/{file['id']}")).status_code == 404
    assert (await alice.delete(f"/v1/uploads/{file['id']}")).status_code == 204
    assert ((await alice.post("/v1/jobs", json=body)).status_code, stored(api)) == (422, [])


async def test_two_uploads_of_one_name_cannot_go_to_one_job(api):
    http = api.http()
    ids = [(await upload(http, name)).json()["id"] for name in ("a.txt", "A.txt")]

    response = await http.post("/v1/jobs", json={"script": "true", "files": ids})
    assert "two uploads are named A.txt" in response.json()["detail"]


async def test_the_size_limit_and_the_quota_are_exact_and_a_refused_upload_leaves_nothing(api):
    http, most = api.http(), b"x" * 2**20

    async def chunked(content):
        yield multipart(b'filename="a"', content)["content"]

    for content in (most + b"x", most * 3):
        assert "over 1 MiB" in (await upload(http, content=content)).json()["detail"]
    unsized = multipart(b"") | {"content": chunked(most + b"x")}
    assert (await http.post("/v1/uploads", **unsized)).status_code == 413
    assert [(await upload(http, content=most)).status_code for _ in range(3)] == [201, 201, 413]
    assert "quota" in (await upload(http)).json()["detail"]
    assert len(stored(api)) == 2
    assert (await upload(api.http("bob"), content=b"")).status_code == 201


async def test_a_filename_is_read_as_clients_spell_it(api):
    http = api.http()
    for spelled, name in {
        rb'filename="C:\Users\me\notes 1.txt"': "notes 1.txt",
        b'filename="../../etc/passwd"': "passwd",
        b"filename*=UTF-8''r%C3%A9sum%C3%A9.txt": "résumé.txt",
        b'filename="a %22b%22; c.txt"': 'a "b"; c.txt',
        b"filename=plain.txt": "plain.txt",
    }.items():
        assert (await http.post("/v1/uploads", **multipart(spelled))).json()["name"] == name


async def test_a_bad_upload_is_refused_with_the_cause(api):
    http = api.http()
    for request, status, cause in (
        ({"json": {}}, 422, "multipart/form-data"),
        ({"files": {"other": ("a", b"x")}}, 422, "in the field `file`"),
        ({"files": [("file", ("a", b"x")), ("file", ("b", b"x"))]}, 422, "one file in each request"),
        (multipart(b'filename=".."'), 422, "leads out of its folder"),
        (multipart(b'filename=".GIT"'), 422, "git's own"),
        (multipart(b'filename=""'), 422, "is empty"),
        (multipart(b'filename="a"', end=b""), 400, "broke off"),
        (multipart(b"") | {"content": b"--b\r\nno header\r\n"}, 400, "not valid multipart"),
    ):
        response = await http.post("/v1/uploads", **request)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert (await upload(api.http(None))).status_code == 401
    assert stored(api) == []


async def test_an_upload_expires_and_frees_its_room(deploy):
    yard = await deploy(files={"upload_seconds": 1, "uploads_per_owner": 1}).serve()
    http = yard.http()
    old = (await upload(http)).json()["id"]

    await until(lambda: not stored(yard))
    response = await http.post("/v1/jobs", json={"script": "true", "files": [old]})
    assert "has expired" in response.json()["detail"]
    assert (await upload(http)).status_code == 201
