"""Keeps the processes of one node running, as its roles and the database's routers ask."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from time import monotonic

from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.node.addresses import listen
from marina.node.children import Child
from marina.node.folder import DataFolder
from marina.node.machine import Descendants
from marina.node.settings import ProcessConfig
from marina.store.database import Database, DatabaseUnavailable
from marina.store.fleet import (
    ENGINE_LEASE_MS,
    Member,
    RouterRecord,
    State,
    list_engines,
    list_routers,
    remove_routers_of,
    set_router_state,
)
from marina.store.fleet_events import EventKind, FleetEventWriter
from marina.store.nodes import (
    Installation,
    Node,
    Role,
    follow_key,
    mark_stopped,
    read_installation,
    record_node_heartbeat,
)
from marina.store.polling import poll_forever
from marina.store.secrets import Vault, check_of

_POLL_SECONDS = 0.25
_HEARTBEAT_SECONDS = 0.9
_PORTS_SECONDS = 5
_WRITERS_SECONDS = 1.5
_START_SECONDS = 180
_ROUTER_SILENCE_SECONDS = 10
_SILENCE_SECONDS = 30
_ROUTER_STOP_SECONDS = 25
_STOP_SECONDS = 6
_PROCESSES = {
    Role.ROUTER: "Its process",
    Role.MANAGEMENT: "Its management process",
    Role.ENGINE: "Its Ray process, with any engines in it,",
}
log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self,
        node: Node,
        config: ProcessConfig,
        database: Database,
        folder: DataFolder,
        listeners: dict[Role, socket.socket],
    ) -> None:
        self.opened = asyncio.Event()
        self._node = node
        self._config = config
        self._vault = Vault(config.key, folder.keys)
        self._database = database
        self._events = FleetEventWriter(database)
        self._folder = folder
        self._listeners = listeners
        self._routers: dict[int, Child] = {}
        self._management: Child | None = None
        self._ray: Child | None = None
        self._former_rays: list[Child] = []  # their engines serve until they are taken over
        self._has_reconciled = False
        self._descendants = Descendants()

    async def run(self) -> None:
        """Supervises until cancelled, and then stops all that it started."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(poll_forever(self._send_heartbeat, _HEARTBEAT_SECONDS))
                tasks.create_task(poll_forever(self._reconcile, _POLL_SECONDS))
                tasks.create_task(self._publish_ports())
                tasks.create_task(self._show_alive())
        finally:
            self._folder.health.unlink(missing_ok=True)
            self._folder.alive.unlink(missing_ok=True)
            # So that the controller sends nothing more here, and need not wait to replace it.
            await self._write_if_possible(mark_stopped, self._node.name)
            stopped = (f"node/{self._node.name}", EventKind.STOPPED, "It was shut down.")
            self._events.record(*stopped)
            await self._stop()
            await self._write_if_possible(remove_routers_of, self._node.name)
            await self._events.close()

    async def open_ports(self) -> None:
        """Starts listening; on a node with every role, not before everything serves.

        On a head alone, it returns when others can join.
        """
        roles = set(self._node.roles)
        if roles == set(Role):
            await self._until(self._all_serve)
        for listener in self._listeners.values():
            listen(listener)
        self.opened.set()
        if Role.HEAD in roles and roles != set(Role):
            await self._until(self._ray_runs)

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        until = monotonic() + _START_SECONDS
        while not await condition():
            children = (self._ray, self._management, *self._routers.values())
            if any(child and child.failures > 1 for child in children) or monotonic() > until:
                raise Refusal(Cause.UNAVAILABLE, "Marina could not start. The log above says why.")
            await asyncio.sleep(0.1)

    async def _ray_runs(self) -> bool:
        return self._ray is not None and self._ray.is_alive

    async def _all_serve(self) -> bool:
        try:
            engines = await self._database.read(list_engines)
            routers = await self._database.read(list_routers)
        except DatabaseUnavailable:
            return False
        here = [router for router in routers if router.node == self._node.name]
        members: list[Member] = [*engines, *here]
        return bool(here) and all(
            one.state is not State.STARTING and one.silent_ms < ENGINE_LEASE_MS for one in members
        )

    async def _reconcile(self) -> None:
        installation, routers = await self._database.read(
            lambda c: (read_installation(c), list_routers(c))
        )
        follow_key(installation.key_state, self._vault)
        config = replace(
            self._config, key=self._vault.key, policy=installation.policy, admin_token=""
        )
        if Role.MANAGEMENT in self._node.roles and not self._management:
            managing = replace(config, admin_token=self._config.admin_token)
            self._management = self._start("management_process", managing, Role.MANAGEMENT)
        self._match_ray(config, installation)
        await self._match_routers(config, routers)
        self._has_reconciled = True

    def _match_ray(self, config: ProcessConfig, installation: Installation) -> None:
        if Role.HEAD not in self._node.roles:
            if Role.ENGINE not in self._node.roles or not installation.ray_cluster:
                return
            config = replace(config, ray_cluster=installation.ray_cluster)
        self._former_rays = [one for one in self._former_rays if not one.has_finished]
        if self._ray and (
            self._ray.wants_successor
            or self._ray.config.ray_cluster != config.ray_cluster
            # Its token and its engines' links depend on the key. Other nodes follow the head.
            or (Role.HEAD in self._node.roles and self._ray.config.key != config.key)
        ):
            log.warning("Ray starts anew on this node, and then takes over its engines")
            if self._ray.wants_successor:
                message = (
                    "A part of Ray died or froze. Its engines serve on while Ray starts again."
                )
                self._events.record(f"node/{self._node.name}", EventKind.CRASHED, message)
            self._ray.supersede()
            self._former_rays.append(self._ray)
            self._ray = None
        self._ray = self._ray or self._start("ray_process", config, Role.ENGINE)

    async def _match_routers(self, config: ProcessConfig, routers: list[RouterRecord]) -> None:
        mine = {router.id: router for router in routers if router.node == self._node.name}
        self._routers = {key: one for key, one in self._routers.items() if not one.has_finished}
        for router_id in mine.keys() - self._routers.keys():
            if mine[router_id].state is State.DRAINING:
                await self._database.write_statement(set_router_state, router_id, State.REMOVED)
            else:
                routing = replace(config, router_id=router_id)
                self._routers[router_id] = self._start("router_process", routing, Role.ROUTER)
                message = f"It runs on node {self._node.name}."
                self._events.record(f"router/{router_id}", EventKind.STARTED, message)

    def _start(self, module: str, config: ProcessConfig, role: Role) -> Child:
        if listener := self._listeners.get(role):
            config = replace(config, listener=listener.fileno())
        silence_seconds = _ROUTER_SILENCE_SECONDS if role is Role.ROUTER else _SILENCE_SECONDS
        subject = f"router/{config.router_id}" if config.router_id else f"node/{self._node.name}"

        def on_failure(kind: EventKind, what_happened: str) -> None:
            self._events.record(subject, kind, f"{_PROCESSES[role]} {what_happened}.")

        return Child(module, config, self.opened, silence_seconds, on_failure)

    async def _send_heartbeat(self) -> None:
        """Records a heartbeat. On SQLite it kills frozen processes, which block all writers."""
        *_, newest = self._vault.key, *self._folder.keys()
        self._node = replace(self._node, next_key_check=check_of(newest))
        heartbeat = asyncio.ensure_future(
            self._database.write_statement(record_node_heartbeat, self._node)
        )
        try:
            while not (await asyncio.wait([heartbeat], timeout=_WRITERS_SECONDS))[0]:
                if self._config.node_config.database_url.startswith("sqlite"):
                    self._descendants.kill_frozen()
        finally:
            heartbeat.cancel()
        heartbeat.result()
        with contextlib.suppress(OSError):  # a full disk is for the database to report
            if self._is_healthy():
                self._folder.health.touch()

    async def _show_alive(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                self._folder.alive.touch()
            await asyncio.sleep(1)

    def _is_healthy(self) -> bool:
        children = (self._ray, self._management, *self._routers.values())
        has_begun = self.opened.is_set() and self._has_reconciled
        return has_begun and all(child.is_alive for child in children if child)

    async def _publish_ports(self) -> None:
        """Publishes the node's ports, so that routers let no tenant make Marina call itself."""
        await self.opened.wait()
        while True:
            ports = await asyncio.to_thread(self._descendants.listening_ports)
            self._node = replace(self._node, ports=ports)
            await asyncio.sleep(_PORTS_SECONDS)

    async def _stop(self) -> None:
        """Stops all children: routers first, so that the calls that they hold find engines."""
        others = [self._management.stop(_STOP_SECONDS)] if self._management else []
        routers = (router.stop(_ROUTER_STOP_SECONDS) for router in self._routers.values())
        await asyncio.gather(*routers, *others)
        rays = (self._ray, *self._former_rays)
        await asyncio.gather(*(ray.stop(_STOP_SECONDS) for ray in rays if ray))

    async def _write_if_possible(self, query: Callable[[Connection, str], None], name: str) -> None:
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            await asyncio.wait_for(self._database.write_statement(query, name), 1)
