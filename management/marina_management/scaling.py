"""How many routers there should be, and on which nodes.

A router's load is the share of the time in which it computes or waits for a processor. One is added
when the mean has been high for a while. One is drained when those that stay would, for a longer
while, have been far below that: the gap is what prevents flapping.
"""

from collections import Counter
from dataclasses import dataclass

from marina.store.fleet import ROUTER_LEASE_MS, RouterRecord, State
from marina.store.nodes import NodeRecord

BUSY, BUSY_SECONDS = 0.4, 15
QUIET, QUIET_SECONDS = 0.2, 20
_SAMPLE_SECONDS = 2.5
# Below this many requests a second, a router only looks busy because its machine is.
_IDLE_RATE = 10


@dataclass(frozen=True)
class _Reading:
    uptime: float
    busy_seconds: float
    requests: int

    @classmethod
    def of(cls, router: RouterRecord) -> "_Reading":
        metrics = router.metrics or {}
        busy = metrics.get("cpu_seconds", 0) + metrics.get("waited_seconds", 0)
        return cls(metrics.get("uptime", 0), busy, router.requests)


class Scaler:
    def __init__(self, least: int, most: int) -> None:
        """Takes the range of routers. A `most` of 0 means one per two cores."""
        self._least, self._most = least, most
        self._readings: dict[int, _Reading] = {}
        self._sampled_at = self._calm_at = self._needed_at = 0.0

    def decide(
        self, now: float, routers: list[RouterRecord], hosts: list[NodeRecord]
    ) -> tuple[list[str], int]:
        """Returns the nodes on which to start a router, and the router to drain or 0."""
        enabled = [one for one in routers if one.state in (State.STARTING, State.SERVING)]
        count = Counter({node.name: 0 for node in hosts})
        count.update(one.node for one in enabled if one.node in count)
        if not hosts:
            return [], 0
        # Nobody else answers on a node's own tenant port.
        with_own_port = {node.name for node in hosts if node.tenant_port}
        least = max(self._least, len(with_own_port))
        most = max(least, self._most or sum(node.cores for node in hosts) // 2)
        start_on = [name for name in sorted(with_own_port) if not count[name]]
        count.update(start_on)
        wanted = min(most, max(least, len(enabled) + self._trend(now, enabled)))
        while len(enabled) + len(start_on) < wanted:
            start_on.append(min(count, key=count.__getitem__))
            count[start_on[-1]] += 1
        if start_on or not all(_is_serving(one) for one in enabled):
            return start_on, 0
        if len(enabled) > wanted:
            spare = [one for one in enabled if count[one.node] > (one.node in with_own_port)]
            return [], max(((count[one.node], one.id) for one in spare), default=(0, 0))[1]
        # A node that has joined takes over a router, which the rule above then drains.
        emptiest = min(count, key=count.__getitem__)
        return ([emptiest] if max(count.values()) > count[emptiest] + 1 else []), 0

    def _trend(self, now: float, enabled: list[RouterRecord]) -> int:
        """Returns 1 for one router more, -1 for one fewer, or 0."""
        if now < self._sampled_at + _SAMPLE_SECONDS:
            return 0
        before, self._readings = self._readings, {one.id: _Reading.of(one) for one in enabled}
        self._sampled_at = now
        load = _total_load(before, self._readings)
        if load is None or load < BUSY * len(enabled):
            self._calm_at = now
        if load is None or load > QUIET * (len(enabled) - 1):
            self._needed_at = now
        trend = (now >= self._calm_at + BUSY_SECONDS) - (now >= self._needed_at + QUIET_SECONDS)
        if trend:
            self._calm_at = self._needed_at = now
        return trend


def _total_load(before: dict[int, _Reading], after: dict[int, _Reading]) -> float | None:
    """Sums the load, in routers. None if one has come, gone or started again."""
    if before.keys() != after.keys():
        return None
    load = rate = 0.0
    for router_id, now in after.items():
        then = before[router_id]
        if not then.uptime or (seconds := now.uptime - then.uptime) <= 0:
            return None
        load += (now.busy_seconds - then.busy_seconds) / seconds
        rate += (now.requests - then.requests) / seconds
    return load if rate > _IDLE_RATE else 0.0


def _is_serving(router: RouterRecord) -> bool:
    return router.state is State.SERVING and router.silent_ms < 2 * ROUTER_LEASE_MS
