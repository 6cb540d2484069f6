import httpx
import pytest

from guestyard.settings import ModelSettings
from guestyard_worker.model.client import ModelClient


@pytest.fixture
async def ask(model, monkeypatch):
    """Sends one request, which gets these replies in turn."""
    monkeypatch.setattr("guestyard_worker.model.retries.FIRST_PAUSE_SECONDS", 0.01)
    async with httpx.AsyncClient(verify=False) as http:

        async def ask(*replies, tools=(), said="", **settings):
            remaining = iter(replies)
            task = model.script(lambda _: next(remaining))
            client = ModelClient(ModelSettings(**{"base_url": model.url, "name": "m", **settings}), http)

            async def on_status(text):
                ask.statuses.append(text)

            messages = [{"role": "system", "content": said}, {"role": "user", "content": task}]
            return await client.complete(messages, tools, on_status)

        ask.statuses = []
        yield ask
