"""The service counts its work for Prometheus. A label holds a route's name or a status, never a client's text."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamtok import PoolStats
from streamtok.server.budget import Budget

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    """The counts of one app."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("streamtok_requests", "Requests ended.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "streamtok_request_seconds", "Time from headers to reply.", ["route"], buckets=_SECONDS, registry=registry
        )
        self._encoded = Counter("streamtok_encoded_tokens", "Tokens made from text.", registry=registry)
        self._decoded = Counter("streamtok_decoded_tokens", "Tokens turned into text.", registry=registry)
        self.streams = Gauge("streamtok_open_streams", "WebSocket streams that are open.", registry=registry)
        self._held = Gauge("streamtok_held_bytes", "Memory that counts against the budget.", registry=registry)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        """Record a request that has ended."""
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_tokens(self, encoded: int, decoded: int) -> None:
        """Record tokens that were made from text, and tokens that were turned into text."""
        self._encoded.inc(encoded)
        self._decoded.inc(decoded)

    def render(self, stats: PoolStats, budget: Budget) -> bytes:
        """These counts, the pool's and the budget's, in Prometheus' text format."""
        self._held.set(budget.held)
        return generate_latest(self._registry) + generate_latest(_PoolCollector(stats))


class _PoolCollector(Collector):
    def __init__(self, stats: PoolStats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        yield GaugeMetricFamily("streamtok_pool_workers", "Workers that the pool keeps.", stats.workers)
        yield GaugeMetricFamily("streamtok_pool_live_workers", "Workers that are ready.", stats.live_workers)
        yield GaugeMetricFamily("streamtok_pool_pending", "Requests in the queue or in workers.", stats.pending)
        yield GaugeMetricFamily("streamtok_pool_pending_chars", "Characters of those requests.", stats.pending_chars)
        yield CounterMetricFamily("streamtok_pool_restarts", "Workers lost and replaced.", stats.restarts)
        yield CounterMetricFamily("streamtok_pool_queue_wait_seconds", "Time waited for a worker.", stats.queue_wait)
