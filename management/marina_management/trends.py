"""The last quarter of an hour of every engine, router and tenant, sampled from their counters."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import Connection

from marina.runtime.background import now_ms
from marina.runtime.metrics import LATENCY_BOUNDS, Metrics, RequestCount
from marina.store.database import Database
from marina.store.fleet import Member, list_engines, list_routers
from marina_management.services.members import is_alive
from marina_management.services.views import metrics_of

SAMPLE_SECONDS = 2
KEPT_SECONDS = 900

Subject = tuple[str, int]  # "engine", "router" or "tenant", and its id
WHOLE: Subject = ("deployment", 0)


class Point(NamedTuple):
    throughput: float = 0.0  # requests a second
    mean_ms: float | None = None
    p99_ms: float | None = None
    backlog: int = 0


@dataclass
class _Sum:
    throughput: float = 0.0
    requests: int = 0
    seconds: float = 0.0
    backlog: int = 0
    latencies: dict[int, int] = field(default_factory=lambda: defaultdict(int))

    def point(self) -> Point:
        mean = self.seconds / self.requests * 1000 if self.requests else None
        return Point(self.throughput, mean, p99_ms(list(self.latencies.values())), self.backlog)


def p99_ms(latencies: list[int]) -> float | None:
    """Estimates the 99th percentile within its bucket, as Prometheus does."""
    if not (rank := sum(latencies) * 0.99):
        return None
    bucket, reached = next(one for one in enumerate(accumulate(latencies)) if one[1] >= rank)
    low, high = (0.0, *LATENCY_BOUNDS, LATENCY_BOUNDS[-1])[bucket : bucket + 2]
    return 1000 * (high - (high - low) * (reached - rank) / latencies[bucket])


def reports(connection: Connection) -> dict[Subject, Metrics]:
    members: dict[str, Sequence[Member]] = {
        "engine": list_engines(connection, metrics=True),
        "router": list_routers(connection, metrics=True),
    }
    return {
        (kind, member.id): metrics
        for kind, listed in members.items()
        for member in listed
        if is_alive(member) and (metrics := metrics_of(member))
    }


class Trends:
    def __init__(self) -> None:
        self._samples: deque[tuple[int, dict[Subject, Point]]] = deque(
            maxlen=KEPT_SECONDS // SAMPLE_SECONDS
        )
        self._last: dict[Subject, Metrics] = {}

    async def sample(self, database: Database) -> None:
        self.add(now_ms(), await database.read(reports))

    def add(self, at: int, reported: dict[Subject, Metrics]) -> None:
        sums: dict[Subject, _Sum] = defaultdict(_Sum)
        for member, metrics in reported.items():
            for tenant_id, waiting in metrics.backlog.items():
                # Of the whole and of a tenant, the engines' backlog: a router's is part of it.
                shared = (WHOLE, ("tenant", tenant_id)) if member[0] == "engine" else ()
                for subject in (member, *shared):
                    sums[subject].backlog += waiting
            if (last := self._last.get(member)) and _is_same_process(last, metrics):
                _add_requests(sums, member, last, metrics)
        self._last = reported
        self._samples.append((at, {subject: one.point() for subject, one in sums.items()}))

    def of(self, subject: Subject) -> list[tuple[int, Point]]:
        return [(at, points.get(subject, Point())) for at, points in self._samples]

    def tenant_rates(self) -> dict[int, float]:
        """Returns the latest requests a second, by tenant."""
        points = self._samples[-1][1] if self._samples else {}
        return {
            number: one.throughput for (kind, number), one in points.items() if kind == "tenant"
        }

    def latest(self, subject: Subject) -> Point:
        return self._samples[-1][1].get(subject, Point()) if self._samples else Point()


def _is_same_process(last: Metrics, metrics: Metrics) -> bool:
    """Whether two reports are of one process, since counters begin again with a new one."""
    counts = zip(last.latencies, metrics.latencies, strict=True)
    return last.uptime < metrics.uptime and all(before <= now for before, now in counts)


def _add_requests(sums: dict[Subject, _Sum], member: Subject, last: Metrics, now: Metrics) -> None:
    """Adds the requests between two reports. Totals are taken at routers, as callers see them."""
    at_router = member[0] == "router"
    for tenant_id, count in now.tenants.items():
        before = last.tenants.get(tenant_id, RequestCount())
        if (requests := count.requests - before.requests) > 0:
            for subject in (member, WHOLE, ("tenant", tenant_id)) if at_router else (member,):
                sums[subject].throughput += requests / (now.uptime - last.uptime)
                sums[subject].requests += requests
                sums[subject].seconds += count.seconds - before.seconds
    for subject in (member, WHOLE) if at_router else (member,):
        for bucket, total in enumerate(now.latencies):
            sums[subject].latencies[bucket] += total - last.latencies[bucket]
