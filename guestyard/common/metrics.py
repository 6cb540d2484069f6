"""What the API's and the worker's /metrics have in common. Each metric is declared where it is counted."""

from prometheus_client import disable_created_metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# They would double the number of series, and nothing reads them.
disable_created_metrics()  # type: ignore[no-untyped-call]
