"""Calls tenants' URLs under the callback rules. It follows no redirect and uses no proxy.

There are about four announcements for every task, and a general HTTP client costs more for each
than the engine spends on the task. So this one does only what they need.
"""

import asyncio
import re
import ssl
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import cached_property, lru_cache
from importlib.metadata import version
from time import monotonic
from typing import Any

from marina.runtime import tracing
from marina_router.outbound.connection import (
    Connection,
    ConnectionRefused,
    NotSent,
    StaleConnection,
    Unreachable,
)
from marina_router.outbound.resolver import Resolver
from marina_router.outbound.response import Response
from marina_router.outbound.rules import ForbiddenUrl, Rules, Target, parse_url

_CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 4.0  # below the shortest keep-alive that servers commonly allow
_SAFELY_IDLE_SECONDS = 0.9  # below any keep-alive, so no server is about to close the connection
_WATCH_SECONDS = 0.25
_USER_AGENT = f"Marina/{version('yawl-marina')}"
_IS_HEADER = re.compile(r"[\w-]+\n[\x20-\x7e]*", re.ASCII).fullmatch
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


class Client:
    def __init__(self, rules: Rules, current_tenant: Callable[[], int] = lambda: 0) -> None:
        """`current_tenant` tells on whose behalf a name is looked up."""
        self.rules = rules
        self._current_tenant = current_tenant
        self._resolver = Resolver()
        self._idle: dict[tuple[object, str], list[Connection]] = defaultdict(list)
        self._open: set[Connection] = set()
        self._watch: asyncio.TimerHandle | None = None

    async def check(self, url: str) -> None:
        """Refuse a URL that may not be called. A name that does not resolve yet is let through."""
        try:
            await self._allowed_addresses(parse_url(url))
        except Unreachable:
            return

    def request(
        self,
        method: str,
        url: str,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
        seconds: float = 30.0,
        body_limit: int = 0,
        repeatable: bool = False,
        ca: str = "",
    ) -> Coroutine[None, None, Response]:
        """Make a request, and read the response.

        Raises `ForbiddenUrl` or `Unreachable`. A body far beyond `body_limit` is cut short.
        `ca` holds certificates in PEM, which are trusted in place of the public ones.

        After `ForbiddenUrl` or `NotSent` the server has read nothing. After any other `Unreachable`
        it may have acted. Only a GET or a `repeatable` request is sent again by itself, when a kept
        connection closes without an answer.
        """
        repeatable = repeatable or method == "GET"
        target, head = _prepare(method, url, tuple(headers.items()) if headers else ())
        exchange = self._traced if tracing.tracer and tracing.current() else self._exchange
        return exchange(method, target, head, body, seconds, body_limit, repeatable, ca)

    async def _traced(self, method: str, target: Target, head: bytes, *rest: Any) -> Response:
        host, port, _ = target.origin
        about: tracing.Attributes = {"server.address": host, "server.port": port}
        with tracing.span(method, {"http.request.method": method, **about}, kind="CLIENT"):
            if b"\r\ntraceparent:" not in head.lower():
                head += f"{tracing.HEADER}: {tracing.current()}\r\n".encode()
            response = await self._exchange(method, target, head, *rest)
            tracing.describe({"http.response.status_code": response.status})
            if response.status >= 400:
                tracing.fail(str(response.status))
            return response

    async def _exchange(
        self,
        method: str,
        target: Target,
        head: bytes,
        body: bytes,
        seconds: float,
        body_limit: int,
        repeatable: bool,
        ca: str,
    ) -> Response:
        if body or method != "GET":
            request = b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body)
        else:
            request = head + b"\r\n"
        idle = self._idle[target.origin, ca]
        while True:
            while idle and not idle[-1].usable:
                idle.pop()
            reused = bool(idle) and (repeatable or _is_fresh(idle[-1]))
            connection = idle.pop() if reused else await self._connect(target, ca)
            connection.deadline = monotonic() + seconds
            try:
                response = await connection.exchange(request, body_limit)
            except StaleConnection:
                if not (reused and repeatable):
                    raise
                idle = []
            except asyncio.CancelledError:
                connection.close()
                raise
            else:
                connection.deadline = monotonic() + _IDLE_SECONDS
                self._idle[target.origin, ca].append(connection)
                return response

    def close(self) -> None:
        for connection in self._open:
            connection.close()

    def _watch_deadlines(self) -> None:
        """End the exchanges that have passed their deadline.

        One timer for all connections, since one per request costs a tenth of the request.
        """
        now = monotonic()
        for connection in self._open:
            if connection.deadline < now:
                connection.close(Unreachable("it did not answer in time"))
        self._open = {connection for connection in self._open if connection.usable}
        for origin, idle in list(self._idle.items()):
            idle[:] = filter(self._open.__contains__, idle)
            if not idle:
                del self._idle[origin]
        later = asyncio.get_running_loop().call_later
        self._watch = later(_WATCH_SECONDS, self._watch_deadlines) if self._open else None

    async def _allowed_addresses(self, target: Target) -> list[str]:
        host, port, _ = target.origin
        lookup = self._resolver.resolve(self._current_tenant(), host)
        try:
            found = await asyncio.wait_for(lookup, _CONNECT_SECONDS)
        except (OSError, UnicodeError):
            raise NotSent(f"the name {host} does not resolve") from None
        allowed, barred = [], None
        for address in found:
            try:
                self.rules.check(address, port)
                allowed.append(address)
            except ForbiddenUrl as error:
                barred = error
        if barred and not allowed:
            raise barred
        return allowed

    async def _connect(self, target: Target, ca: str) -> Connection:
        """Connect to the very address that was checked, so that a second look-up cannot differ."""
        host, port, secure = target.origin
        reason, failure = "", NotSent
        for address in await self._allowed_addresses(target):
            connecting = asyncio.get_running_loop().create_connection(
                Connection,
                address,
                port,
                ssl=(tls_context(ca) if ca else self._tls) if secure else None,
                server_hostname=host if secure else None,
            )
            try:
                _, connection = await asyncio.wait_for(connecting, _CONNECT_SECONDS)
            except OSError as error:
                reason = error.strerror or str(error) or "timed out"
                failure = ConnectionRefused if type(error) is ConnectionRefusedError else NotSent
                continue
            self._open.add(connection)
            later = asyncio.get_running_loop().call_later
            self._watch = self._watch or later(_WATCH_SECONDS, self._watch_deadlines)
            return connection
        raise failure(f"cannot connect to {host}:{port}: {reason}")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


@lru_cache(maxsize=256)
def tls_context(ca: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate CA will do
    context.load_verify_locations(cadata=ca)
    return context


def check_header(name: str, value: str) -> None:
    if not _IS_HEADER(f"{name}\n{value}") or name.lower() in _FRAMING:
        raise ForbiddenUrl(f"The header {name!r} cannot be sent.")


def _is_fresh(idle: Connection) -> bool:
    return monotonic() < idle.deadline - _IDLE_SECONDS + _SAFELY_IDLE_SECONDS


@lru_cache(maxsize=4096)
def _prepare(method: str, url: str, headers: tuple[tuple[str, str], ...]) -> tuple[Target, bytes]:
    """The head of a request, without its Content-Length and the empty line."""
    if method not in ("POST", "GET", "PUT", "PATCH", "DELETE"):
        raise ForbiddenUrl(f"The method {method!r} cannot be used.")
    target = parse_url(url)
    head = f"{method} {target.path} HTTP/1.1\r\n{target.headers}"
    for name, value in headers:
        check_header(name, value)
        head += f"{name}: {value}\r\n"
    if not any(name.lower() == "user-agent" for name, _ in headers):
        head += f"User-Agent: {_USER_AGENT}\r\n"
    return target, head.encode()
