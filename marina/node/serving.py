"""Runs uvicorn under the supervisor's signals, on listeners that can be paused and resumed.

uvicorn can stop accepting only for good, and does not publish its connections. So this module uses
its server's state, and pyproject.toml bounds its version.
"""

import asyncio
import contextlib
import random
import socket
from collections.abc import AsyncIterator, Iterator, Sequence

import uvicorn
from starlette.types import ASGIApp
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from marina.node.addresses import BACKLOG
from marina.node.write_coalescing import CoalescedWrites
from marina.runtime.tuning import settle_garbage_collector

# Longer than clients keep a connection, so that it is they who close it and no call is lost.
_KEEP_ALIVE_SECONDS = 650


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http=CoalescedWrites,
                ws="none",
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=3,
            )
        )
        self._accepting: dict[socket.socket, asyncio.Server] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        serving = asyncio.create_task(self.serve(sockets=[]))
        while not self.started and not serving.done():
            await asyncio.sleep(0.02)
        settle_garbage_collector()
        try:
            yield
        finally:
            for listener in list(self._accepting):
                self.stop_accepting(listener)
            self.should_exit = True
            await serving

    async def start_accepting(self, listener: socket.socket, proxies: Sequence[str] = ()) -> None:
        """Accepts connections. Forwarding headers count only from `proxies`: networks, or `*`."""

        def connect() -> CoalescedWrites:
            connection = CoalescedWrites(self.config, self.server_state, self.lifespan.state)
            if proxies:
                connection.app = ProxyHeadersMiddleware(connection.app, trusted_hosts=[*proxies])
            return connection

        if listener not in self._accepting:
            self._accepting[listener] = await asyncio.get_running_loop().create_server(
                connect, sock=listener.dup(), backlog=BACKLOG
            )

    def stop_accepting(self, listener: socket.socket) -> None:
        """Stops accepting. The socket stays open, and other routers take its queue."""
        if server := self._accepting.pop(listener, None):
            server.close()

    def has_connections(self) -> bool:
        return bool(self.server_state.connections)

    def retire_connections(self, fraction: float | None = None) -> None:
        """Has the next reply close each connection, or a random fraction of those in use."""
        chosen = self._connections()
        if fraction is not None:
            used = [one for one in chosen if one.cycle]
            chosen = random.sample(used, int(len(used) * fraction))
        for connection in chosen:
            connection.retire(within=0)

    def close_connections(self) -> None:
        """Closes idle connections now, and the others after their reply."""
        for connection in self._connections():
            connection.shutdown()

    def _connections(self) -> list[CoalescedWrites]:
        return [one for one in self.server_state.connections if isinstance(one, CoalescedWrites)]

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
