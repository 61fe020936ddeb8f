"""The process of one router: when it takes callers, how it shares them, and how it drains.

The routers of a machine accept from one socket, which their supervisor holds. Behind the balancer
each also has a port of its own.
"""

import asyncio
import contextlib
import socket
from dataclasses import replace
from pathlib import Path
from time import monotonic

from marina.node.addresses import BACKLOG
from marina.node.child import SupervisorLink
from marina.node.folder import DataFolder
from marina.node.serving import Server
from marina.node.settings import ProcessConfig
from marina.runtime import tracing
from marina.store.database import DatabaseUnavailable
from marina.store.fleet import State, list_routers, set_router_state
from marina.store.nodes import list_nodes
from marina.store.polling import poll_forever
from marina.store.secrets import Vault
from marina_router.app import TenantPort
from marina_router.mail_server import parse_mail_server
from marina_router.outbound import parse_networks
from marina_router.settings import RouterSettings

_TICK_SECONDS = 0.1
_REBALANCE_SECONDS = 1.0
_FAIR_MARGIN = 1.2
_MIN_IMBALANCE_REQUESTS = 20
_BALANCER_SECONDS = 3  # for the balancer to hear that a router drains
_IDLE_SECONDS = 10  # a connection that has not been used for this long is closed
_CALL_SECONDS = 30


class RouterProcess:
    def __init__(self, config: ProcessConfig) -> None:
        node_config, policy = config.node_config, config.policy
        self._config = config
        self._shared = socket.socket(fileno=config.listener) if config.listener >= 0 else None
        if self._shared and not policy.balancer:
            self._own, (host, port, *_) = None, self._shared.getsockname()
        else:
            self._own = socket.create_server((node_config.address, 0), backlog=BACKLOG)
            host, port = self._own.getsockname()
        smtp_url = policy.smtp_url and Vault(config.key).unseal(policy.smtp_url)
        app = TenantPort(
            RouterSettings(
                router_id=config.router_id,
                database_url=node_config.database_url,
                key=config.key,
                node=node_config.name,
                address=f"{host}:{port}",
                public_url=policy.public_url,
                callback_networks=parse_networks(policy.callback_networks),
                own_endpoints=config.own_endpoints,
                mail_server=parse_mail_server(smtp_url, policy.mail_from),
                keeps_mail=policy.keeps_mail,
            )
        )
        self._router = app.marina
        self._router.vault.key_files = DataFolder(Path(node_config.data)).keys
        self._server = Server(app)
        self._served: dict[int, int] = {}

    async def run(self, supervisor_link: SupervisorLink) -> None:
        async with self._server.running():
            await supervisor_link.until_stopping(
                self._follow_state(supervisor_link), poll_forever(self._refresh, _REBALANCE_SECONDS)
            )
            if self._own:
                await self._leave_balancer()
            if self._own or not supervisor_link.stopping.is_set():
                await self._drain()
            self._router.stopping.set()
        tracing.flush()

    async def _follow_state(self, supervisor_link: SupervisorLink) -> None:
        """Accepts or stops accepting as the router's state says, until it is to drain."""
        router = self._router
        await asyncio.to_thread(supervisor_link.opened.wait)
        for _ in range(20):  # so that its first answer to /healthz is not a needless no
            if not router.engines.any_linked():
                await asyncio.sleep(_TICK_SECONDS / 2)
        if self._own:
            await self._server.start_accepting(self._own, proxies=["*"])
        while router.heartbeat.state not in (State.DRAINING, State.REMOVED):
            if router.heartbeat.state is State.DISABLED:
                self._stop_accepting()
            elif self._shared:
                proxies = self._config.node_config.trusted_proxies
                await self._server.start_accepting(self._shared, proxies)
            await asyncio.sleep(_TICK_SECONDS)

    def _stop_accepting(self) -> None:
        """Stops accepting, and has each connection closed by its next reply."""
        if self._shared:
            self._server.stop_accepting(self._shared)
        self._server.retire_connections()

    async def _leave_balancer(self) -> None:
        draining = (set_router_state, self._config.router_id, State.DRAINING)
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            await asyncio.wait_for(self._router.database.write_statement(*draining), 2)
        await asyncio.sleep(_BALANCER_SECONDS)
        assert self._own
        self._server.stop_accepting(self._own)
        self._own.close()

    async def _drain(self) -> None:
        started = monotonic()
        self._stop_accepting()
        await asyncio.sleep(_TICK_SECONDS)  # one that was just accepted is not listed yet
        until = started + _IDLE_SECONDS + _CALL_SECONDS
        while self._server.has_connections() and monotonic() < until:
            self._stop_accepting()
            if monotonic() > started + _IDLE_SECONDS:
                self._router.stopping.set()
                self._server.close_connections()
            await asyncio.sleep(_TICK_SECONDS)

    async def _refresh(self) -> None:
        router = self._router
        routers, nodes = await router.database.read(lambda c: (list_routers(c), list_nodes(c)))
        ports = ((node.address, port) for node in nodes for port in node.ports)
        router.settings = replace(
            router.settings, own_endpoints=(*self._config.own_endpoints, *ports)
        )
        here = (one for one in routers if one.node == self._config.node_config.name)
        before = self._served
        self._served = {one.id: one.requests for one in here if one.state is State.SERVING}
        recent = {one: self._served[one] - before[one] for one in self._served.keys() & before}
        if self._shared and (mine := recent.get(self._config.router_id, 0)):
            self._rebalance(mine, sum(recent.values()) / len(recent))

    def _rebalance(self, mine: int, fair: float) -> None:
        """Send some of its callers back to the shared socket, if it has more than its share."""
        if mine > fair * _FAIR_MARGIN + _MIN_IMBALANCE_REQUESTS:
            self._server.retire_connections(1 - fair / mine)


def main(config: ProcessConfig, supervisor_link: SupervisorLink) -> None:
    tracing.start("marina-router")
    supervisor_link.run(RouterProcess(config).run(supervisor_link))
