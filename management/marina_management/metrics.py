"""Prometheus metrics for the whole deployment, from what its members report to the database."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from marina.runtime.metrics import LATENCY_BOUNDS, Metrics
from marina.store import overview
from marina.store.tenants import Quotas
from marina_management.parameters import Management
from marina_management.services import members, views
from marina_management.trends import reports

_Values = Mapping[Any, float]  # by a tuple of label values


async def serve_metrics(management: Management) -> Response:
    registry = CollectorRegistry()
    registry.register(await management.database.read(_Collected))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Collected(Collector):
    def __init__(self, connection: Connection) -> None:
        self._metrics = [*_of_fleet(connection), *_of_tenants(connection)]
        names, reported = overview.tenant_names(connection), reports(connection)
        for kind in ("engine", "router"):
            metrics = {number: one for (own, number), one in reported.items() if own == kind}
            self._metrics += _of_members(kind, metrics, names)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _family(name: str, text: str, labels: str, values: _Values) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"marina_{name}", text, labels=labels.split())
    for key, value in values.items():
        family.add_metric([str(part) for part in key], value)
    return family


def _of_fleet(connection: Connection) -> Iterator[Metric]:
    engines = members.describe_engines(connection)
    for kind, listed in (("engine", engines), ("router", members.describe_routers(connection))):
        states = {(one.id, one.node, one.state): 1 for one in listed}
        yield _family(f"{kind}_state", "1 for the state it is in.", f"{kind} node state", states)
    nodes = {(one.name, one.state): 1 for one in views.nodes(connection)}
    yield _family("node_state", "1 for the state it is in.", "node state", nodes)
    open_cases = {(one.id,): one.open_cases for one in engines}
    yield _family("engine_open_cases", "Open cases on it.", "engine", open_cases)
    epochs = {(one.id,): one.epoch for one in engines}
    yield _family("engine_epochs_total", "Starts, failovers and reloads.", "engine", epochs)


def _of_tenants(connection: Connection) -> Iterator[Metric]:
    rows = overview.tenant_rows(connection, "", "", None)
    incidents = overview.count_incidents(connection)
    failing = Counter(one.tenant for one in views.failing_deliveries(connection))
    quotas = [Quotas(**row.settings.get("quotas", {})) for row in rows]
    columns = {
        ("open_cases", "Cases that have not ended."): [row.open_cases for row in rows],
        ("open_cases_quota", "The most open cases it may have."): [
            one.open_cases for one in quotas
        ],
        ("storage_bytes", "Its cases, history, attachments and specifications."): [
            row.storage_bytes for row in rows
        ],
        ("storage_quota_bytes", "The most it may store."): [one.storage_bytes for one in quotas],
        ("cases_launched_total", "Cases ever launched."): [row.launched for row in rows],
        ("specifications", "Loaded specifications."): [row.specifications for row in rows],
        ("incidents", "Open incidents."): [incidents.get(row.id, 0) for row in rows],
        ("failing_destinations", "Services and webhooks that fail."): [
            failing[row.name] for row in rows
        ],
    }
    for (name, text), column in columns.items():
        values = {(row.name,): value for row, value in zip(rows, column, strict=True)}
        yield _family(f"tenant_{name}", text, "tenant", values)


def _of_members(kind: str, metrics: dict[int, Metrics], names: dict[int, str]) -> Iterator[Metric]:
    counts = {
        (member, names[tenant_id]): count
        for member, one in metrics.items()
        for tenant_id, count in one.tenants.items()
        if tenant_id in names
    }
    backlog = {
        (member, names[tenant_id]): one.backlog.get(tenant_id, 0)
        for member, one in metrics.items()
        for tenant_id in (one.tenants.keys() | one.backlog.keys()) & names.keys()
    }
    labels = f"{kind} tenant"
    requests = {key: count.requests for key, count in counts.items()}
    yield _family(f"{kind}_requests_total", "Requests answered.", labels, requests)
    seconds = {key: count.seconds for key, count in counts.items()}
    yield _family(f"{kind}_request_seconds_total", "Time until those answers.", labels, seconds)
    yield _family(f"{kind}_backlog", "Work that waits.", labels, backlog)
    cpu = {(member,): one.cpu_seconds for member, one in metrics.items()}
    yield _family(f"{kind}_cpu_seconds_total", "Processor time of its process.", kind, cpu)
    latency = HistogramMetricFamily(
        f"marina_{kind}_latency_seconds", "Time until an answer.", labels=[kind]
    )
    for member, one in metrics.items():
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        buckets = list(zip(bounds, accumulate(one.latencies), strict=True))
        latency.add_metric([str(member)], buckets, sum(t.seconds for t in one.tenants.values()))
    yield latency
