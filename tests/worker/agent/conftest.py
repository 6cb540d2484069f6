import time

import pytest

from guestyard.store.attempt import Attempt


@pytest.fixture
def leaving(monkeypatch):
    """Wraps a reply, so that the job has only so many seconds left once the model has given it."""

    def wrap(seconds, reply):
        def step(request):
            ends = time.monotonic() + seconds
            monkeypatch.setattr(Attempt, "seconds_left", lambda attempt: ends - time.monotonic())
            return reply

        return step

    return wrap
