"""What an engine or a router reports of its work. Counters run from the start of its process."""

import time
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
_REPORT_SECONDS = 1.0


class RequestCount(Struct, array_like=True):
    requests: int = 0
    seconds: float = 0.0


class FailingDelivery(Struct):
    tenant_id: int
    destination_id: int
    error: str
    since: int


class Metrics(Struct):
    uptime: float
    cpu_seconds: float
    latencies: list[int]  # requests within each of LATENCY_BOUNDS, then the rest
    tenants: dict[int, RequestCount]
    backlog: dict[int, int]  # by tenant: a router's open calls, an engine's waiting work
    failing: list[FailingDelivery] = []
    waited_seconds: float = 0.0  # for a processor
    unreachable: list[str] = []  # of a router: the addresses of live engines that it cannot reach


class MetricsRecorder:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._reported_at = 0.0
        self._unreported = 0
        self._latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self._tenants: dict[int, RequestCount] = {}

    def count(self, tenant_id: int, seconds: float) -> None:
        self._unreported += 1
        self._latencies[bisect_left(LATENCY_BOUNDS, seconds)] += 1
        count = self._tenants.get(tenant_id) or self._tenants.setdefault(tenant_id, RequestCount())
        count.requests += 1
        count.seconds += seconds

    def take_served(self) -> int:
        served, self._unreported = self._unreported, 0
        return served

    def report_is_due(self) -> bool:
        return time.monotonic() - self._reported_at >= _REPORT_SECONDS

    def report(
        self,
        backlog: dict[int, int],
        failing: list[FailingDelivery],
        unreachable: Iterable[str] = (),
    ) -> Any:
        """Returns the `Metrics`, ready to be stored as JSON."""
        self._reported_at = time.monotonic()
        uptime = self._reported_at - self._started
        work = (self._latencies, self._tenants, backlog, failing)
        metrics = Metrics(uptime, time.process_time(), *work, _waited_seconds(), list(unreachable))
        return msgspec.to_builtins(metrics, str_keys=True)


def _waited_seconds() -> float:
    """Returns how long the main thread has waited for a processor. Only Linux tells."""
    schedule = Path("/proc/self/schedstat")
    return int(schedule.read_text().split()[1]) / 1e9 if schedule.exists() else 0.0
