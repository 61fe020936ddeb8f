"""uvicorn, under the supervisor's signals and with doors that can be closed and opened again."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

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
        self._doors: dict[socket.socket, asyncio.Server] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        serving = asyncio.create_task(self.serve(sockets=[]))
        while not self.started and not serving.done():
            await asyncio.sleep(0.02)
        settle_garbage_collector()
        try:
            yield
        finally:
            for listener in list(self._doors):
                self.close_door(listener)
            self.should_exit = True
            await serving

    async def open_door(self, listener: socket.socket, for_balancer: bool = False) -> None:
        """Only the balancer's word is taken for a caller's address and scheme."""

        def connect() -> CoalescedWrites:
            connection = CoalescedWrites(self.config, self.server_state, self.lifespan.state)
            if for_balancer:
                connection.app = ProxyHeadersMiddleware(connection.app, trusted_hosts="*")
            return connection

        if listener not in self._doors:
            self._doors[listener] = await asyncio.get_running_loop().create_server(
                connect, sock=listener.dup(), backlog=BACKLOG
            )

    def close_door(self, listener: socket.socket) -> None:
        """The socket stays open, so callers in its queue are left to the other routers."""
        if door := self._doors.pop(listener, None):
            door.close()

    @property
    def connections(self) -> list[CoalescedWrites]:
        return [one for one in self.server_state.connections if isinstance(one, CoalescedWrites)]

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
