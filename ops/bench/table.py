"""Prints each figure as it is taken, beside its target."""

import os
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def spread(samples: Sequence[float]) -> str:
    median, worst = statistics.median(samples), max(samples)
    return f"{duration(median)}, worst of {len(samples)} {duration(worst)}"


class Table:
    def __init__(self) -> None:
        self.missed = False

    @contextmanager
    def section(self, name: str, title: str) -> Iterator[None]:
        load, began = os.getloadavg()[0], time.monotonic()
        print(f"\n{name}: {title}", flush=True)
        yield
        print(f"  (took {time.monotonic() - began:.0f} s; the load was {load:.1f} at the start)", flush=True)

    def row(self, name: str, figure: object, target: str = "", met: bool = True) -> None:
        self.missed |= not met
        verdict = f"{'meets' if met else 'MISSES'} {target}" if target else ""
        print(f"  {name:<58}{figure!s:<38}{verdict}".rstrip(), flush=True)

    def under(self, name: str, value: float, limit: float, unit: str) -> None:
        self.row(name, f"{value:.1f} {unit}", f"under {limit:g} {unit}", value < limit)

    def at_most_times(self, name: str, ratio: float, limit: float) -> None:
        self.row(name, f"{ratio:.2f}x", f"at most {limit:g}x", ratio <= limit)
