"""Which node is to run which engine."""

from collections import Counter

from marina.store.fleet import ENGINE_LEASE_MS, EngineRecord, State
from marina.store.nodes import NodeRecord


def place_engines(
    engines: list[EngineRecord], hosts: list[NodeRecord], orphans: set[int]
) -> dict[int, str]:
    """Chooses nodes for the `orphans` or, if all is stable, for an engine of a crowded node."""
    if not hosts:
        return {}
    count = Counter(one.node for one in engines if one.id not in orphans)

    def emptiest() -> NodeRecord:
        return min(hosts, key=lambda node: (count[node.name] + 1) / max(1, node.engines))

    placed = {}
    for engine_id in sorted(orphans):
        placed[engine_id] = emptiest().name
        count[placed[engine_id]] += 1
    calm = all(_has_settled(one, hosts) for one in engines)
    if calm and not placed and count[(roomy := emptiest()).name] < roomy.engines:
        crowded = {node.name for node in hosts if count[node.name] > node.engines}
        movable = [one for one in engines if one.node in crowded]
        if movable:
            placed[min(movable, key=lambda one: one.open_cases).id] = roomy.name
    return placed


def _has_settled(engine: EngineRecord, hosts: list[NodeRecord]) -> bool:
    """Whether an engine serves, from the node that it is assigned to."""
    at = (engine.node, engine.address.rpartition(":")[0])
    return (
        engine.state is State.SERVING
        and engine.silent_ms < ENGINE_LEASE_MS
        and any((node.name, node.address) == at for node in hosts)
    )
