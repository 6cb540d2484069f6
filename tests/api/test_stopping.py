import asyncio

from guestyard.store.jobs import JobStore
from guestyard_api.service import serve_api


async def test_a_request_that_outlasts_the_grace_is_told_to_try_again(deploy, monkeypatch):
    yard, reached, cleaned_up = deploy(), asyncio.Event(), asyncio.Event()

    async def hang(*_, **__):
        reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.2)
            cleaned_up.set()

    monkeypatch.setattr(JobStore, "page", hang)
    monkeypatch.setattr("guestyard_api.service.GRACE_SECONDS", 0.01)
    async with serve_api(yard.settings, yard.store):
        request = asyncio.create_task(yard.http().get("/v1/jobs"))
        await reached.wait()

    assert cleaned_up.is_set()
    reply = await request
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "2")
    assert "stopping" in reply.json()["detail"]
