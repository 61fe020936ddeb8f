"""Sends one attempt of a call, blocking or async.

httpx takes more CPU for a request than Marina does for a task. So ordinary calls go over kept
connections whose replies llhttp reads. httpx does the rest: proxies, large bodies and streams.
"""

import asyncio
import contextlib
import selectors
import socket
from collections import deque
from collections.abc import Iterator
from time import monotonic
from typing import Any, cast
from urllib.request import getproxies

import httpx
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from marina.client.calls import USER_AGENT, Call, Response

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 5
_MOST_CONNECTIONS = 100  # of an async client
_LARGE_BODY = 1024 * 1024  # from here on, a refusal may come before the body is sent
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class NoAnswer(Exception):
    """No whole response came. The request may have taken effect."""


@contextlib.contextmanager
def as_no_answer() -> Iterator[None]:
    try:
        yield
    except (HttpParserError, HttpParserUpgrade):
        raise NoAnswer("its answer is not HTTP") from None
    except (OSError, httpx.RequestError) as error:
        raise NoAnswer(str(error) or "it took too long") from None


def response_of(response: httpx.Response) -> Response:
    host = response.url.netloc.decode()
    return Response(host, response.status_code, response.headers, response.content)


class _ResponseReader:
    """Reads one response from the bytes that arrive."""

    def __init__(self, host: str) -> None:
        self.keep_alive = False
        self._host, self._status, self._is_complete = host, 0, False
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []
        self._parser: Any = HttpResponseParser(self)

    def feed(self, data: bytes) -> Response | None:
        """Gives the response once it is whole. Empty data is the end of the connection."""
        if data:
            self._parser.feed_data(data)
            if not self._is_complete:
                return None
        elif self._status < 200 or self._headers.keys() & {"content-length", "transfer-encoding"}:
            raise ConnectionError("it closed the connection")
        self._parser = None  # it refers to this, which would leave the body to the collector
        return Response(self._host, self._status, self._headers, b"".join(self._body))

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode().lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self._is_complete, self.keep_alive = self._status >= 200, self._parser.should_keep_alive()


class _Transport:
    def __init__(self, base_url: str, api_key: str, timeout_seconds: float | None) -> None:
        url = httpx.URL(base_url)
        encrypted = url.scheme == "https"
        self._timeout_seconds = timeout_seconds
        self._tls = httpx.create_ssl_context() if encrypted else None  # it takes longer than a call
        self._address = (url.raw_host.decode(), url.port or (443 if encrypted else 80))
        self._host, self._prefix = url.netloc.decode(), url.raw_path.decode()
        headers = {"Authorization": f"Bearer {api_key}", "User-Agent": USER_AGENT}
        self._headers = _lines({"Host": self._host, **headers})
        self._httpx_options: dict[str, Any] = {
            "base_url": url,
            "headers": {name: value.encode() for name, value in headers.items()},
            "trust_env": encrypted,  # a proxy would see the key otherwise
            "verify": self._tls or False,
        }
        has_proxy = encrypted and getproxies().keys() & {"https", "all"}
        self._needs_httpx = has_proxy or url.userinfo or not api_key.isprintable()

    def _seconds(self, call: Call[Any]) -> float | None:
        return self._timeout_seconds and self._timeout_seconds + call.wait_seconds

    def _encode(self, call: Call[Any]) -> bytes | None:
        """Gives the request's bytes, or None if it is one for httpx."""
        body = call.content or b""
        if self._needs_httpx or not isinstance(body, bytes) or len(body) > _LARGE_BODY:
            return None
        length = "" if call.method == "GET" else f"Content-Length: {len(body)}\r\n"
        start = f"{call.method} {self._prefix}{call.target} HTTP/1.1\r\n"
        return f"{start}{self._headers}{_lines(call.headers)}{length}\r\n".encode() + body

    def _for_httpx(self, call: Call[Any]) -> dict[str, Any]:
        return {
            "method": call.method,
            "url": call.target,
            "content": call.content,
            "headers": call.headers,
            "timeout": httpx.Timeout(self._seconds(call), connect=_CONNECT_SECONDS),
        }


def _lines(headers: dict[str, str]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in headers.items()])


class Transport(_Transport):
    def __init__(self, base_url: str, api_key: str, timeout_seconds: float | None) -> None:
        super().__init__(base_url, api_key, timeout_seconds)
        self._httpx = httpx.Client(**self._httpx_options)
        self._idle: deque[tuple[socket.socket, float]] = deque()

    def request(self, call: Call[Any]) -> Response:
        with as_no_answer():
            if not (request := self._encode(call)):
                return response_of(self._httpx.request(**self._for_httpx(call)))
            connection, reader = self._kept() or self._connect(), _ResponseReader(self._host)
            try:
                if connection.gettimeout() != (seconds := self._seconds(call)):
                    connection.settimeout(seconds)
                connection.sendall(request)
                while not (response := reader.feed(connection.recv(1 << 16))):
                    pass
            except BaseException:
                connection.close()
                raise
        if reader.keep_alive:
            self._idle.append((connection, monotonic() + _IDLE_SECONDS))
        else:
            connection.close()
        return response

    def stream(self, call: Call[Any]) -> contextlib.AbstractContextManager[httpx.Response]:
        return self._httpx.stream(**self._for_httpx(call))

    def close(self) -> None:
        self._httpx.close()
        while connection := self._kept():
            connection.close()

    def _kept(self) -> socket.socket | None:
        while True:
            try:
                connection, expires_at = self._idle.pop()
            except IndexError:
                return None
            with _Selector() as selector:  # an idle one is readable once the server has closed it
                selector.register(connection, selectors.EVENT_READ)
                if monotonic() < expires_at and not selector.select(0):
                    return connection
            connection.close()

    def _connect(self) -> socket.socket:
        connection = socket.create_connection(self._address, _CONNECT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self._tls:
            return self._tls.wrap_socket(connection, server_hostname=self._address[0])
        return connection


class _AsyncSocket(asyncio.Protocol):
    def __init__(self) -> None:
        self.received: asyncio.Queue[bytes] = asyncio.Queue()
        self.expires_at = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received.put_nowait(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.received.put_nowait(b"")


class AsyncTransport(_Transport):
    def __init__(self, base_url: str, api_key: str, timeout_seconds: float | None) -> None:
        super().__init__(base_url, api_key, timeout_seconds)
        self._httpx = httpx.AsyncClient(**self._httpx_options)
        self._idle: list[_AsyncSocket] = []
        self._room = asyncio.Semaphore(_MOST_CONNECTIONS)

    async def request(self, call: Call[Any]) -> Response:
        with as_no_answer():
            if not (request := self._encode(call)):
                return response_of(await self._httpx.request(**self._for_httpx(call)))
            async with self._room:
                return await self._exchange(request, self._seconds(call))

    def stream(self, call: Call[Any]) -> contextlib.AbstractAsyncContextManager[httpx.Response]:
        return self._httpx.stream(**self._for_httpx(call))

    async def aclose(self) -> None:
        while connection := self._kept():
            connection.transport.abort()
        await self._httpx.aclose()

    async def _exchange(self, request: bytes, seconds: float | None) -> Response:
        connection, reader = self._kept() or await self._connect(), _ResponseReader(self._host)
        response = None
        try:
            connection.transport.write(request)
            while not response:
                async with asyncio.timeout(seconds):
                    response = reader.feed(await connection.received.get())
        finally:
            if response and reader.keep_alive:
                connection.expires_at = monotonic() + _IDLE_SECONDS
                self._idle.append(connection)
            else:
                connection.transport.abort()
        return response

    def _kept(self) -> _AsyncSocket | None:
        while self._idle:
            connection = self._idle.pop()
            is_open = connection.received.empty() and not connection.transport.is_closing()
            if is_open and monotonic() < connection.expires_at:
                return connection
            connection.transport.abort()
        return None

    async def _connect(self) -> _AsyncSocket:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, connection = await loop.create_connection(
                _AsyncSocket, *self._address, ssl=self._tls
            )
        return connection
