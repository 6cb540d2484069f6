"""Turns a signal into an event."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(event: asyncio.Event, *numbers: signal.Signals) -> Iterator[None]:
    """The first of these signals sets the event. The next has its usual effect."""
    loop = asyncio.get_running_loop()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        loop.call_soon_threadsafe(event.set)

    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        restore()
