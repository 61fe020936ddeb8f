"""Calls tenants' URLs under the callback rules. It follows no redirect and uses no proxy.

There are about four announcements for every task, and a general HTTP client costs more for each
than the engine spends on the task. So this one does only what they need.
"""

import asyncio
import re
import socket
import ssl
from collections import defaultdict
from functools import cached_property
from time import monotonic

from outbound.connection import Connection, Response, Stale, Unreachable
from outbound.rules import Barred, Rules, Target, parse_url

_CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 4.0  # below the shortest keep-alive that servers commonly allow
_IS_HEADER = re.compile(r"[\w-]+\n[\x20-\x7e]*", re.ASCII).fullmatch
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


class Client:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._idle: dict[tuple[str, int, bool], list[Connection]] = defaultdict(list)
        self._reaper: asyncio.TimerHandle | None = None

    async def check(self, url: str) -> None:
        """For a URL that is being registered. A name that does not resolve yet is let through."""
        try:
            await self._allowed_addresses(parse_url(url))
        except Unreachable:
            return

    async def request(
        self,
        method: str,
        url: str,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
        seconds: float = 30.0,
        body_limit: int = 0,
    ) -> Response:
        """Raises `Barred` or `Unreachable`. A body far beyond `body_limit` is cut short."""
        target = parse_url(url)
        request = _head(method, target, headers or {}, len(body)) + body
        idle = self._idle.get(target.origin)
        while idle:
            if (connection := idle.pop()).usable:
                try:
                    return await self._exchange(target, connection, request, seconds, body_limit)
                except Stale:
                    break
        connection = await self._connect(target)
        return await self._exchange(target, connection, request, seconds, body_limit)

    def close(self) -> None:
        self._close_idle(0)

    async def _exchange(
        self, target: Target, connection: Connection, request: bytes, seconds: float, limit: int
    ) -> Response:
        loop = asyncio.get_running_loop()
        deadline = loop.call_later(seconds, _time_out, connection, seconds)
        try:
            response = await connection.exchange(request, limit)
        except asyncio.CancelledError:
            connection.close()
            raise
        finally:
            deadline.cancel()
        if connection.usable:
            connection.idle_since = monotonic()
            self._idle[target.origin].append(connection)
            self._reaper = self._reaper or loop.call_later(1, self._close_idle, _IDLE_SECONDS - 1)
        return response

    def _close_idle(self, seconds: float) -> None:
        for origin, idle in list(self._idle.items()):
            while idle and monotonic() - idle[0].idle_since >= seconds:
                idle.pop(0).close()
            if not idle:
                del self._idle[origin]
        later = asyncio.get_running_loop().call_later
        self._reaper = later(1, self._close_idle, seconds) if self._idle else None

    async def _allowed_addresses(self, target: Target) -> list[str]:
        host, port, _ = target.origin
        lookup = asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        try:
            found = await asyncio.wait_for(lookup, _CONNECT_SECONDS)
        except (OSError, UnicodeError):
            raise Unreachable(f"the name {host} does not resolve") from None
        allowed, barred = [], None
        for *_, endpoint in found:
            try:
                self.rules.check(str(endpoint[0]), port)
                allowed.append(str(endpoint[0]))
            except Barred as error:
                barred = error
        if barred and not allowed:
            raise barred
        return allowed

    async def _connect(self, target: Target) -> Connection:
        """To the very address that was checked, so that a second look-up cannot differ."""
        host, port, secure = target.origin
        reason = ""
        for address in await self._allowed_addresses(target):
            connecting = asyncio.get_running_loop().create_connection(
                Connection,
                address,
                port,
                ssl=self._tls if secure else None,
                server_hostname=host if secure else None,
            )
            try:
                return (await asyncio.wait_for(connecting, _CONNECT_SECONDS))[1]
            except OSError as error:
                reason = error.strerror or str(error) or "timed out"
        raise Unreachable(f"cannot connect to {host}:{port}: {reason}")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _time_out(connection: Connection, seconds: float) -> None:
    connection.close(Unreachable(f"it did not answer within {seconds:g} s"))


def _head(method: str, target: Target, headers: dict[str, str], length: int) -> bytes:
    head = f"{method} {target.path} HTTP/1.1\r\n{target.headers}Content-Length: {length}\r\n"
    for name, value in headers.items():
        if not _IS_HEADER(f"{name}\n{value}") or name.lower() in _FRAMING:
            raise Barred(f"The header {name!r} cannot be sent.")
        head += f"{name}: {value}\r\n"
    if method not in ("POST", "GET", "PUT", "PATCH", "DELETE"):
        raise Barred(f"The method {method!r} cannot be used.")
    return f"{head}\r\n".encode()
