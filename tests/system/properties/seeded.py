"""The same examples in every run. PROPERTY_SCALE=50 tries fifty times as many, and different ones."""

import os

from hypothesis import HealthCheck, settings


def examples(count, **more):
    scale = int(os.environ.get("PROPERTY_SCALE", "1"))
    return settings(
        max_examples=count * scale,
        derandomize=scale == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **more,
    )
