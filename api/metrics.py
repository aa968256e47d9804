"""A server's figures, for Prometheus."""

from collections.abc import Callable
from functools import cache

import prometheus_client as prometheus

_BUCKETS_S = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    """The metrics of one server."""

    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        requests = prometheus.Histogram(
            "damtwin_request_seconds",
            "Time to answer, by HTTP path or websocket type.",
            ("route", "status"),
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self.requests = cache(requests.labels)
        self.dropped = prometheus.Counter(
            "damtwin_dropped_viewers", "Sockets cut for reading nothing.", registry=registry
        )

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        """Publish a number that is read when Prometheus asks."""
        prometheus.Gauge(f"damtwin_{name}", meaning, registry=self._registry).set_function(read)

    def text(self) -> bytes:
        """Return all metrics in Prometheus's text format."""
        return prometheus.generate_latest(self._registry)
