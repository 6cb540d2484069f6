"""Sends a key's webhooks, signed as Standard Webhooks says."""

import asyncio
import base64
import hmac
import json
import time
from datetime import UTC, datetime

import httpx

from guestyard.common.http import open_http
from guestyard.links import Links
from guestyard.settings import Settings
from guestyard.settings.webhooks import signing_keys
from guestyard.store import Store
from guestyard.store.follow_ups import FollowUp
from guestyard.store.views import job_from_view
from guestyard.types.audiences import FOR_WEBHOOKS, shown
from guestyard.types.errors import GuestyardError
from guestyard_worker.follow_ups.tries import Done, HopelessError

TIMEOUT_SECONDS = 15


class WebhookError(GuestyardError):
    """The receiver did not take a webhook. Any part of its URL may be a credential, so none is named."""


def _signed_headers(message_id: str, body: bytes, keys: list[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


class Webhooks:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._keys = settings.keys
        # A worker has no other way to know the API's address.
        self._links = Links(settings, store, settings.public_url) if settings.public_url else None
        self._http: httpx.AsyncClient | None = None

    async def send(self, follow_up: FollowUp) -> Done:
        data = json.loads(follow_up.data)
        key = self._keys.get(data["key"])
        if not (key and key.webhook_url and key.webhook_secret):
            # In a rolling upgrade, the next try may reach a worker that has it.
            raise WebhookError(f"This worker's settings have no keys.{data['key']}.webhook_url.")
        job = job_from_view(data["view"])
        if self._links:
            job = await self._links.fill(job)
        message = {
            "type": f"job.{data['what']}",
            "timestamp": datetime.fromtimestamp(follow_up.created_at / 1000, UTC).isoformat(),
            "data": shown(job, FOR_WEBHOOKS),
        }
        body = json.dumps(message, separators=(",", ":")).encode()
        headers = _signed_headers(f"msg_{follow_up.id}", body, signing_keys(key.webhook_secret))
        status = await self._post(key.webhook_url.get_secret_value(), body, headers)
        if not httpx.codes.is_success(status):
            error = HopelessError if status == httpx.codes.GONE else WebhookError
            raise error(f"The receiver answered {status}.")
        return Done()

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> int:
        self._http = self._http or open_http(timeout=None)
        try:
            # Streamed, so that the reply's body is never read, however long it is.
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._http.stream("POST", url, content=body, headers=headers) as response,
            ):
                return response.status_code
        except TimeoutError:
            raise WebhookError(f"The receiver did not answer within {TIMEOUT_SECONDS} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise WebhookError(f"The receiver was not reached: {type(error).__name__}.") from None
