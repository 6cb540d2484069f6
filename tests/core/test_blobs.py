import pytest

from guestyard.blobs import BlobMissingError, Blobs, BlobStoreError
from guestyard.saves.expiry import remove_job, remove_orphans
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from tests.rig.basics import free_port

JOB = "0" * 32


def settings(data, namespace="one", **blobs):
    return load_settings(environ={}, overrides={"data_dir": data, "namespace": namespace, "blobs": blobs})


@pytest.mark.parametrize(
    ("blobs", "complaint"),
    [
        ({"url": "/var/blobs"}, "blobs.url: must be a URL that starts with s3://"),
        ({"url": "s3://key:hunter2@bucket"}, "blobs.url: must hold no login"),
        ({"url": "s3://bucket", "folder": "x"}, "set folder or url, not both"),
        ({"url": "s3://bucket", "endpoint": "minio:9000"}, "blobs.endpoint: must be a URL"),
        ({"region": "eu-west-1"}, "region is for S3"),
        ({"url": "s3://bucket", "secret_access_key": "hunter2"}, "set both access_key_id and"),
    ],
)
def test_impossible_settings_are_named_and_no_secret_is_repeated(tmp_path, blobs, complaint):
    with pytest.raises(SetupError, match=complaint) as raised:
        settings(tmp_path, **blobs)
    assert "hunter2" not in str(raised.value)


async def test_only_a_write_makes_the_folder_and_a_sweep_keeps_to_its_namespace(deploy, tmp_path):
    yard = await deploy().serve(worker=False)
    ours, theirs = Blobs(settings(tmp_path)), Blobs(settings(tmp_path, "two"))
    await remove_orphans(ours, yard.store, yard.settings)
    assert await ours.get(JOB, "a") is None
    assert not (tmp_path / "blobs").exists()

    for blobs in (ours, theirs):
        await blobs.put(JOB, "a", b"data")
    await remove_job(ours, JOB)
    assert (await ours.get(JOB, "a"), await theirs.get(JOB, "a")) == (None, b"data")


async def test_an_unreachable_bucket_is_an_error_that_names_no_address(tmp_path):
    login = {"access_key_id": "id", "secret_access_key": "hunter2"}
    blobs = Blobs(settings(tmp_path, url="s3://bucket", endpoint=f"http://127.0.0.1:{free_port()}", **login))

    with pytest.raises(BlobStoreError, match=r"^The blob store is not available\. [^:]*$"):
        await blobs.put(JOB, "a", b"data")


async def test_a_thread_reads_a_span_of_a_folders_blob_and_nothing_outside_the_folder(tmp_path):
    shelf, data = Blobs(settings(tmp_path)).uploads, bytes(range(251)) * 3000
    await shelf.put("a", data)
    (tmp_path / "outside").touch()
    whole, part = shelf.chunks("a"), shelf.chunks("a", (7, 600_000))
    await shelf.remove(["a"])
    assert (b"".join(whole), b"".join(part)) == (data, data[7:600_000])

    with pytest.raises(BlobMissingError):
        shelf.chunks("a")
    with pytest.raises(BlobStoreError):
        shelf.chunks("../../../outside")
