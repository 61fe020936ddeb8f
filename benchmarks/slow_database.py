"""A PostgreSQL that is far away, or whose disk is slow to flush."""

import asyncio
import multiprocessing
import socket
import subprocess
from collections import deque

from testbed.databases import PostgresqlServer


class SlowPostgresql(PostgresqlServer):
    """A relay adds `distance_ms` to each round trip, and strace `flush_ms` to each flush."""

    def __init__(self, distance_ms=0, flush_ms=0):
        self._flush_ms, self._relay = flush_ms, None
        super().__init__()
        self._public_port = self.port
        if distance_ms:
            listener = socket.create_server(("127.0.0.1", 0))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._public_port = listener.getsockname()[1]
            route = (listener, self.port, distance_ms / 2000)
            self._relay = multiprocessing.get_context("spawn").Process(target=_relay, args=route)
            self._relay.start()

    def run(self, program, *arguments):
        if not (self._flush_ms and arguments[-1] == "start"):
            return super().run(program, *arguments)
        delay = f"inject=fdatasync:delay_exit={round(self._flush_ms * 1000)}"
        strace = ("strace", "-fD", "--seccomp-bpf", "-e", "trace=fdatasync", "-e", delay)
        command = [*strace, "-o", "/dev/null", self.programs / program, *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, **quiet)

    def new_database(self):
        return super().new_database().replace(f":{self.port}/", f":{self._public_port}/")

    def without_relay(self, url):
        return url.replace(f":{self._public_port}/", f":{self.port}/")

    def __exit__(self, *_):
        if self._relay:
            self._relay.terminate()
        super().__exit__()


def _relay(listener, target, seconds):
    async def forward(reader, writer):
        loop, under_way = asyncio.get_running_loop(), deque()
        try:
            while data := await reader.read(1 << 20):
                under_way.append(data)
                loop.call_later(seconds, lambda: writer.write(under_way.popleft()))
        finally:
            loop.call_later(seconds, writer.close)

    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", target)
        both = (forward(from_client, to_server), forward(from_server, to_client))
        await asyncio.gather(*both, return_exceptions=True)

    async def serve():
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())
