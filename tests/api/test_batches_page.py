"""The Python example of docs/how-to/run-a-batch.md."""

import asyncio
import re

import pytest

from tests.rig.basics import ROOT
from tests.rig.deployment import secret


@pytest.mark.slow
async def test_the_example_runs_its_batch_and_leaves_no_job(yard, monkeypatch):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/how-to/run-a-batch.md").read_text(), re.DOTALL
    )
    monkeypatch.setenv("GUESTYARD_URL", yard.url)
    monkeypatch.setenv("GUESTYARD_KEY", secret("alice"))
    printed = []

    await asyncio.to_thread(exec, example, {"print": printed.append})

    assert (printed, (await yard.client().jobs()).jobs) == ([["0", "1", "4", "9", "16"]], [])
