"""Finds nodes that look alive in the database, but that the other nodes cannot reach."""

import asyncio
import logging

from engine_api.silence import Silence
from store.nodes import NodeRecord, Role

_CONNECT_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
_DOUBT_SECONDS = 1.4  # as `Silence` counts them: three probes in a row
log = logging.getLogger(__name__)


class Reach:
    def __init__(self) -> None:
        self.nodes: list[NodeRecord] = []  # to be probed
        self.cut_off: set[str] = set()
        self._silence: Silence[str] = Silence()

    async def run(self) -> None:
        while True:
            nodes = self.nodes
            answers = await asyncio.gather(*map(_answers, nodes))
            silent = {node.name for node, answer in zip(nodes, answers, strict=True) if not answer}
            seen = self._silence.look(to_blame(nodes, silent))
            cut_off = {name for name, seconds in seen.items() if seconds > _DOUBT_SECONDS}
            for name in cut_off - self.cut_off:
                log.warning("node %s reaches the database, but cannot be reached", name)
            self.cut_off = cut_off
            await asyncio.sleep(_PAUSE_SECONDS)


def to_blame(nodes: list[NodeRecord], silent: set[str]) -> set[str]:
    """Nobody, unless most router nodes answer: it may be the controller that is cut off."""
    routing = {node.name for node in nodes if Role.ROUTER in node.roles}
    return silent if 2 * len(routing - silent) > len(routing) else set()


async def _answers(node: NodeRecord) -> bool:
    """Its kernel does, however busy its processes are, and a refusal is an answer too."""
    try:
        for port in node.ports[:1]:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, writer = await asyncio.open_connection(node.address, port)
            writer.close()
    except OSError as error:
        return isinstance(error, ConnectionError)
    return True
