import io
import zipfile

import pytest


@pytest.fixture
def unzipped():
    """A job's files as {path: content}, by way of its zip."""

    async def fetch(yard, job, key="alice"):
        response = await yard.http(key).get(f"/v1/jobs/{job.id}/files.zip")
        assert response.status_code == 200, response.text
        with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    return fetch
