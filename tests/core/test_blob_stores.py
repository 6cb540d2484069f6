"""What must hold on a folder and on S3 alike."""

import asyncio
import os

import pytest

from guestyard.blobs import BlobMissingError, Blobs, BlobStoreError
from guestyard.saves import expiry
from tests.rig.s3_server import LOGIN

EXPIRED = "0" * 32


async def test_a_blob_comes_back_whole_and_can_be_replaced(deploy, blob_settings):
    settings = deploy(blobs=blob_settings).settings
    writer, reader = Blobs(settings), Blobs(settings)
    assert await reader.get(EXPIRED, "a") is None
    # The first is sent to S3 in several parts.
    for data in (os.urandom(12 * 2**20), b"short", b""):
        await writer.put(EXPIRED, "a b/é+%.png", data)
        assert await reader.get(EXPIRED, "a b/é+%.png") == data
    assert await reader.get(EXPIRED, "a") is None


async def test_a_blob_is_streamed_in_copied_and_read_in_part(deploy, blob_settings, tmp_path):
    blobs, parts = Blobs(deploy(blobs=blob_settings).settings), [os.urandom(2**20) for _ in range(7)]
    whole, shelf = b"".join(parts), blobs.of_job(EXPIRED)

    async def chunks(error=None):
        for part in parts:
            yield part
        if error:
            raise error

    with pytest.raises(KeyError):
        await blobs.uploads.put("broken", chunks(KeyError()))
    await blobs.uploads.put("a", chunks())
    await blobs.uploads.copy("a", shelf, "b")
    await shelf.download("b", tmp_path / "file")
    await shelf.put("c", tmp_path / "file")

    assert (await blobs.uploads.names(), sorted(await shelf.names())) == (["a"], ["b", "c"])
    assert await shelf.read("c") == whole
    assert b"".join([chunk async for chunk in await shelf.open("c", (5, 2**21))]) == whole[5 : 2**21]
    with pytest.raises(BlobMissingError):
        await shelf.open("d")


@pytest.mark.slow
async def test_a_reader_may_take_longer_than_the_bucket_may_be_silent(deploy, s3_server, monkeypatch):
    settings, data = deploy(blobs=s3_server.settings()).settings, os.urandom(16 * 2**20)
    await Blobs(settings).uploads.put("a", data)
    monkeypatch.setattr("guestyard.blobs.SILENCE_SECONDS", 3)
    monkeypatch.setattr("guestyard.blobs.RETRY_SECONDS", 0)
    chunks = await Blobs(settings).uploads.open("a")
    first = await anext(chunks)
    await asyncio.sleep(3.5)
    assert first + b"".join([chunk async for chunk in chunks]) == data


async def test_a_blob_is_created_only_once(deploy, blob_settings):
    shelf = Blobs(deploy(blobs=blob_settings).settings).uploads
    assert [await shelf.has("a"), await shelf.create("a", b"1"), await shelf.create("a", b"2")] == [
        False,
        True,
        False,
    ]
    assert (await shelf.has("a"), await shelf.read("a")) == (True, b"1")


async def test_what_redis_does_not_know_goes_only_when_it_is_older_than_any_job(
    deploy, blob_settings, monkeypatch
):
    yard = await deploy(blobs=blob_settings).serve(worker=False)
    ours, theirs = Blobs(yard.settings), Blobs(deploy(blobs=blob_settings).settings)
    live = (await yard.client().submit(script="true")).id
    places = [(ours, EXPIRED, "a"), (ours, EXPIRED, "deep/b"), (ours, live, "a"), (theirs, EXPIRED, "a")]
    for blobs, job, name in places:
        await blobs.put(job, name, b"data")
    await ours.uploads.put(EXPIRED, b"data")

    async def after_a_sweep():
        await expiry.remove_expired(ours, yard.store)
        await expiry.remove_orphans(ours, yard.store, yard.settings)
        return [await blobs.get(job, name) for blobs, job, name in places], await ours.uploads.names()

    assert await after_a_sweep() == ([b"data"] * 4, [EXPIRED])
    monkeypatch.setattr(expiry, "ORPHAN_MARGIN_SECONDS", -365 * 86400)
    assert await after_a_sweep() == ([None, None, b"data", b"data"], [])


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"secret_access_key": "wrong"}, {"url": "s3://absent"}])
async def test_a_bucket_that_refuses_a_write_is_an_error_of_the_store(deploy, s3_server, change):
    blobs = Blobs(deploy(blobs=s3_server.settings() | change).settings)
    with pytest.raises(BlobStoreError):
        await blobs.put(EXPIRED, "a", b"data")


async def test_a_blob_is_deleted_without_the_bulk_call_that_some_servers_lack(deploy):
    requests = []

    async def answer(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).split()[0])
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        endpoint = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await Blobs(
            deploy(blobs={"url": "s3://yard", "endpoint": endpoint, **LOGIN}).settings
        ).uploads.remove(["a"])
    assert requests == [b"DELETE"]
