"""One HTTP/1.1 connection that is kept alive. llhttp, through httptools, reads the responses."""

import asyncio
from dataclasses import dataclass
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_HEADER_BYTES = 64 * 1024


class Unreachable(Exception):
    """No whole response came."""


class Stale(Unreachable):
    """The server closed the connection without a word, as it may with one that was idle."""


@dataclass(slots=True)
class Response:
    status: int
    body: bytes
    truncated: bool = False


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.usable = True
        self.deadline = 0.0  # for the response, or for being used again
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._response: asyncio.Future[Response] | None = None
        self._body = b""
        self._room = 0
        self._heard = False
        self._has_length = False
        self._in_body = False

    def exchange(self, request: bytes, body_limit: int) -> asyncio.Future[Response]:
        self._response = self._loop.create_future()
        self._body, self._room = b"", body_limit + _HEADER_BYTES
        self._heard = self._has_length = self._in_body = False
        if self.usable:
            self._transport.write(request)
        else:
            self.close(Stale("it closed the connection"))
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
        if self._in_body and not self._has_length:  # the end of the connection ends such a body
            self._finish()
        self.close((Unreachable if self._heard else Stale)("it closed the connection"))

    def on_header(self, name: bytes, _: bytes) -> None:
        if name.lower() in (b"content-length", b"transfer-encoding"):
            self._has_length = True

    def on_headers_complete(self) -> None:
        self._in_body = self._parser.get_status_code() >= 200

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._in_body:
            self._finish()
            if not self._parser.should_keep_alive():
                self.close()

    def _finish(self, truncated: bool = False) -> None:
        if self._response and not self._response.done():
            status = self._parser.get_status_code()
            self._response.set_result(Response(status, self._body, truncated))
