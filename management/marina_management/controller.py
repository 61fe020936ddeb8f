"""Makes the fleet match what the operator and the load ask for. A lease elects one controller.

It decides and writes down: which node runs which engine, how many routers there are and where.
Each node starts what is written for it, so a controller's absence stops nothing that runs.
"""

import asyncio
import contextlib
import logging
import uuid
from time import monotonic

from sqlalchemy import Connection

from marina.runtime.failure_detector import FailureDetector
from marina.store.connect import open_database
from marina.store.database import DatabaseUnavailable
from marina.store.fleet import (
    ENGINE_LEASE_MS,
    EngineRecord,
    RouterRecord,
    State,
    add_router,
    list_engines,
    list_routers,
    set_router_state,
    unreachable_engines,
)
from marina.store.fleet_events import EventKind, FleetEventWriter
from marina.store.nodes import CONTROLLER_LEASE_MS, NodeRecord, Role, delete_node, lead, list_nodes
from marina.store.placement import assign_engine
from marina.store.polling import poll_forever
from marina.store.secrets import Vault
from marina_management.balancer import Balancer
from marina_management.moves import Mover
from marina_management.placement import place_engines
from marina_management.reachability import ReachabilityCheck, UnreachableHosts
from marina_management.scaling import Scaler

_POLL_SECONDS = 0.4
_RENEW_SECONDS = 1.0
_GRACE_SECONDS = 0.7  # beyond a node's lease
_ROUTER_GRACE_SECONDS = 5  # no call waits for this: the balancer has checks of its own
_FORGET_MS = 3_600_000
log = logging.getLogger(__name__)


class Controller:
    def __init__(
        self, database_url: str, vault: Vault, routers: tuple[int, int], balancer: str = ""
    ) -> None:
        self._database = open_database(database_url)
        self._name = uuid.uuid4().hex
        self._led_at = -float("inf")
        self._mover = Mover(self._database, vault, self.leads)
        self._scaler = Scaler(*routers)
        self._balancer = Balancer(balancer) if balancer else None
        self._reachability = ReachabilityCheck()
        self._unreachable = UnreachableHosts()
        self._lost: FailureDetector[str] = FailureDetector()
        self._events = FleetEventWriter(self._database)
        self._silent_nodes: FailureDetector[str] = FailureDetector()
        self._away: dict[str, EventKind] = {}  # the nodes whose failure has been recorded
        self._orphaned: FailureDetector[int] = FailureDetector()

    def leads(self) -> bool:
        return monotonic() < self._led_at + CONTROLLER_LEASE_MS / 1000

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    poll_forever(self._reconcile, _POLL_SECONDS, self._reset_detectors)
                )
                tasks.create_task(self._mover.run())
                tasks.create_task(self._reachability.run())
        finally:
            await self._events.close()
            with contextlib.suppress(DatabaseUnavailable, TimeoutError):
                await asyncio.wait_for(self._database.write_statement(lead, self._name, 0), 1)
            await self._database.close()

    def _reset_detectors(self) -> None:
        for detector in (self._lost, self._orphaned, self._silent_nodes):
            detector.reset(CONTROLLER_LEASE_MS / 1000)

    async def _reconcile(self) -> None:
        is_due = (now := monotonic()) > self._led_at + _RENEW_SECONDS
        if is_due and await self._database.write_statement(lead, self._name):
            self._led_at = now
        if not self.leads():
            self._reachability.nodes = []
            return
        nodes, engines, routers = await self._database.read(_read_fleet)
        serving = [node for node in nodes if node.state == "serving"]
        self._reachability.nodes = serving if len(serving) > 1 else []
        self._record_node_failures(nodes)
        await self._place_engines(nodes, engines)
        await self._place_routers(nodes, routers)
        if self._balancer:
            await self._balancer.match(routers)
        for node in nodes:
            if node.heartbeat_at and node.silent_ms > _FORGET_MS:
                await self._database.write_statement(delete_node, node.name)

    def _record_node_failures(self, nodes: list[NodeRecord]) -> None:
        silent = self._silent_nodes.observe(one.name for one in nodes if one.state == "lost")
        for node in nodes:
            if silent.get(node.name, 0) > _GRACE_SECONDS:
                kind, message = EventKind.LOST, "It has stopped sending heartbeats."
            elif node.name in self._reachability.cut_off:
                kind, message = EventKind.UNREACHABLE, "It reaches the database, but no other node."
            elif node.state == "serving" and node.name in self._away:
                kind, message = EventKind.RETURNED, "It answers again."
            else:
                continue
            if self._away.pop(node.name, None) is not kind:
                self._events.record(f"node/{node.name}", kind, message)
            if kind is not EventKind.RETURNED:
                self._away[node.name] = kind

    async def _place_engines(self, nodes: list[NodeRecord], engines: list[EngineRecord]) -> None:
        cut_off = self._reachability.cut_off
        able = {node.name for node in nodes if node.hosts_engines} - cut_off
        if len(able) > 1:
            unreachable = await self._database.read(unreachable_engines)
            cut_off = cut_off | self._unreachable.observe(engines, unreachable, able)
        hosts = [node for node in nodes if node.hosts_engines and node.name not in cut_off]
        alive = {node.name for node in nodes if node.state == "serving"}
        names = {node.name for node in hosts}
        stranded = [one for one in engines if one.node not in names]
        overdue = self._orphaned.observe(
            one.id
            for one in stranded
            # A node that has just started is given the time to start its first engines.
            if one.silent_ms > ENGINE_LEASE_MS and (one.epoch or one.node not in alive)
        )
        orphans = {one.id for one in stranded if not one.node or one.node in cut_off}
        orphans |= {engine_id for engine_id, seconds in overdue.items() if seconds > _GRACE_SECONDS}
        for engine_id, node in place_engines(engines, hosts, orphans).items():
            log.info("engine %s goes to node %s", engine_id, node)
            await self._database.write_statement(assign_engine, engine_id, node)
            if before := next(one.node for one in engines if one.id == engine_id):
                message = f"It goes from node {before} to node {node}."
                self._events.record(f"engine/{engine_id}", EventKind.MOVED, message)

    async def _place_routers(self, nodes: list[NodeRecord], routers: list[RouterRecord]) -> None:
        write = self._database.write_statement
        hosts = [node for node in nodes if node.state == "serving" and Role.ROUTER in node.roles]
        away = {one.node for one in routers if one.silent_ms > ENGINE_LEASE_MS}
        lost = self._lost.observe(away - {node.name for node in hosts})
        for router in routers:
            if lost.get(router.node, 0) > _ROUTER_GRACE_SECONDS:
                log.warning("router %s is lost with node %s", router.id, router.node)
                await write(set_router_state, router.id, State.REMOVED)
                message = f"It is gone with node {router.node}."
                self._events.record(f"router/{router.id}", EventKind.LOST, message)
        start_on, drain = self._scaler.decide(monotonic(), routers, hosts)
        for node in start_on:
            log.info("router %s starts on node %s", await write(add_router, node), node)
        if drain:
            log.info("router %s drains", drain)
            await write(set_router_state, drain, State.DRAINING)
            self._events.record(f"router/{drain}", EventKind.STOPPED, "It is no longer needed.")


def _read_fleet(
    connection: Connection,
) -> tuple[list[NodeRecord], list[EngineRecord], list[RouterRecord]]:
    return list_nodes(connection), list_engines(connection), list_routers(connection, metrics=True)
