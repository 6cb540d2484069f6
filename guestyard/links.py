"""Signed links. Each is read-only, names one purpose, job and path, and expires."""

import hmac
import json
import math
import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.types.errors import ForbiddenError
from guestyard.types.jobs import Job

PREFIX = "/v1/links"
# Long enough to sign a page of jobs with one read. A Redis that loses its data makes a new secret.
SECRET_SECONDS = 1


@dataclass
class _StoredSecret:
    value: str = ""
    good_until: float = 0

    async def get(self, store: Store) -> str:
        if time.monotonic() >= self.good_until:
            self.value = await store.coordination.secret("links")
            self.good_until = time.monotonic() + SECRET_SECONDS
        return self.value


@dataclass(frozen=True)
class Links:
    settings: Settings
    store: Store
    # Where the caller reached us. Links start with it unless `public_url` is set.
    reached_at: str
    # When the link by which the caller came expires. None that they get from it lasts longer.
    not_after: float = math.inf
    _stored_secret: _StoredSecret = field(default_factory=_StoredSecret, repr=False, compare=False)

    @property
    def base(self) -> str:
        return (self.settings.public_url or self.reached_at).rstrip("/")

    async def token(self, purpose: str, job: Job, path: str) -> tuple[str, int]:
        """With the time when it expires, for a link whose address is not under PREFIX."""
        expires = self._expiry(job)
        return _token(await self._secret(), expires, purpose, job.id, path), expires

    async def sign(self, purpose: str, job: Job, path: str) -> str:
        """The URL `PREFIX/PURPOSE/JOB_ID/PATH?token=...`. Its route calls `verify`."""
        return (await self.sign_all(purpose, job, [path]))[0]

    async def sign_all(self, purpose: str, job: Job, paths: list[str]) -> list[str]:
        base, secret, expires = self.base, await self._secret(), self._expiry(job)
        tokens = {path: _token(secret, expires, purpose, job.id, path) for path in paths}
        return [f"{base}{PREFIX}/{purpose}/{job.id}/{quote(path)}?token={tokens[path]}" for path in paths]

    async def fill(self, job: Job) -> Job:
        """The job with its `files_url`, if it has files."""
        if not (job.saved and job.saved.files):
            return job
        return job.model_copy(update={"files_url": await self.sign("zip", job, zip_name(job))})

    async def verify(self, token: str, purpose: str, job_id: str, path: str) -> int:
        """Gives the time when it expires."""
        shape = re.fullmatch(r"([0-9]{1,12})-[0-9a-f]{32}", token)
        expires = int(shape[1]) if shape else 0
        if not (
            shape and hmac.compare_digest(token, _token(await self._secret(), expires, purpose, job_id, path))
        ):
            raise ForbiddenError("This link is not valid. Check that it was copied whole.")
        if expires <= time.time():
            raise ForbiddenError("This link has expired. The job's owner can get a new one.")
        return expires

    def _expiry(self, job: Job) -> int:
        # A job's links change only at half their lifetime, so that reading it twice gives the same job.
        half = self.settings.files.link_seconds / 2
        own = job.created_at + (max(time.time() - job.created_at, 0) // half + 2) * half + 1
        return int(min(own, self.not_after))

    async def _secret(self) -> str:
        given = self.settings.link_secret
        return given.get_secret_value() if given else await self._stored_secret.get(self.store)


def zip_name(job: Job) -> str:
    return f"{job.project or 'files'}.zip"


def _token(secret: str, expires: int, *subject: str) -> str:
    signature = hmac.digest(secret.encode(), json.dumps([expires, *subject]).encode(), "sha256")
    return f"{expires}-{signature[:16].hex()}"
