"""Finds nodes that look alive in the database, but that the other nodes cannot reach."""

import asyncio
import logging
import math

from cachetools import TTLCache

from marina.runtime.failure_detector import FailureDetector
from marina.store.fleet import EngineRecord
from marina.store.nodes import NodeRecord, Role

_CONNECT_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
_GRACE_SECONDS = 1.4  # as `FailureDetector` counts them: three probes in a row
_AVOID_SECONDS = 600
log = logging.getLogger(__name__)


class ReachabilityCheck:
    def __init__(self) -> None:
        self.nodes: list[NodeRecord] = []  # to be probed
        self.cut_off: set[str] = set()
        self._detector: FailureDetector[str] = FailureDetector()

    async def run(self) -> None:
        while True:
            nodes = self.nodes
            answers = await asyncio.gather(*map(_answers, nodes))
            silent = {node.name for node, answer in zip(nodes, answers, strict=True) if not answer}
            seen = self._detector.observe(unreachable_nodes(nodes, silent))
            cut_off = {name for name, seconds in seen.items() if seconds > _GRACE_SECONDS}
            for name in cut_off - self.cut_off:
                log.warning("node %s reaches the database, but cannot be reached", name)
            self.cut_off = cut_off
            await asyncio.sleep(_PAUSE_SECONDS)


class UnreachableHosts:
    """The nodes on which routers could reach neither an engine nor its replacement."""

    def __init__(self) -> None:
        self._first_address: TTLCache[tuple[int, str], str] = TTLCache(math.inf, _AVOID_SECONDS)
        self._avoided: TTLCache[str, bool] = TTLCache(math.inf, _AVOID_SECONDS)

    def observe(
        self, engines: list[EngineRecord], unreachable: set[str], hosts: set[str]
    ) -> set[str]:
        """Returns the nodes to take engines from, if one of `hosts` is left to take them."""
        for engine in engines:
            if engine.address in unreachable and engine.node not in self._avoided:
                # Each process has a port of its own. After a move the old address lingers a while.
                place = (engine.id, engine.address.rpartition(":")[0])
                if engine.address != self._first_address.setdefault(place, engine.address):
                    log.warning("routers cannot reach the engines of node %s", engine.node)
                    self._avoided[engine.node] = True
                    self._first_address[place] = engine.address
        return set(self._avoided) if hosts.difference(self._avoided) else set()


def unreachable_nodes(nodes: list[NodeRecord], silent: set[str]) -> set[str]:
    """Returns the silent nodes if most router nodes answer. Else the controller may be cut off."""
    routing = {node.name for node in nodes if Role.ROUTER in node.roles}
    return silent if 2 * len(routing - silent) > len(routing) else set()


async def _answers(node: NodeRecord) -> bool:
    """Whether a node's kernel answers a connection attempt. A refusal counts as an answer."""
    try:
        for port in node.ports[:1]:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, writer = await asyncio.open_connection(node.address, port)
            writer.close()
    except OSError as error:
        return isinstance(error, ConnectionError)
    return True
