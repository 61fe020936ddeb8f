"""One HTTP/1.1 connection that is kept alive. llhttp, through httptools, reads the responses."""

import asyncio
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from marina_router.outbound.response import Response

_HEADER_BYTES = 64 * 1024


class Unreachable(Exception):
    """No whole response came. Unless this is a `NotSent`, the server may have acted."""


class NotSent(Unreachable):
    """No byte of the request was sent, so the server cannot have acted on it."""


class ConnectionRefused(NotSent):
    """The host is there, and nothing listens on the port."""


class StaleConnection(Unreachable):
    """The server closed the connection without a word, as it may with one that was idle."""


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.usable = True
        self.deadline = 0.0  # for the response, or for being used again
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._response: asyncio.Future[Response] | None = None
        self._body: list[bytes] = []
        self._headers: dict[bytes, bytes] = {}
        self._room = 0
        self._heard = False
        self._in_body = False

    def exchange(self, request: bytes, body_limit: int) -> asyncio.Future[Response]:
        self._response = self._loop.create_future()
        self._body, self._headers, self._room = [], {}, body_limit + _HEADER_BYTES
        self._heard = self._in_body = False
        if self.usable:
            self._transport.write(request)
        else:
            self.close(NotSent("it closed the connection"))
        return self._response

    def close(self, reason: Unreachable | None = None) -> None:
        self.usable = False
        self._transport.abort()
        if reason and self._response and not self._response.done():
            self._response.set_exception(reason)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._response is None or self._response.done():
            return self.close()
        self._heard = True
        self._room -= len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(Unreachable("its answer is not HTTP"))
        if self._room < 0 and not self._response.done():
            if self._in_body:
                self._finish(truncated=True)
            self.close(Unreachable("its answer is too long"))

    def connection_lost(self, exc: Exception | None) -> None:
        has_length = b"content-length" in self._headers or b"transfer-encoding" in self._headers
        # An orderly close ends a body without a length. A reset cuts it off.
        if self._in_body and not has_length and exc is None:
            self._finish()
        if self._heard:
            self.close(Unreachable("it closed the connection before the end of its answer"))
        else:
            self.close(StaleConnection("it closed the connection"))

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._in_body = self._parser.get_status_code() >= 200

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self._in_body:
            self._finish()
            if not self._parser.should_keep_alive():
                self.close()

    def _finish(self, truncated: bool = False) -> None:
        if self._response and not self._response.done():
            status, body = self._parser.get_status_code(), b"".join(self._body)
            self._response.set_result(Response(status, body, truncated, self._headers))
            self._body = []
