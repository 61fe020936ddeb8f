"""Bounds the time and memory that a caller can take before its request is whole.

uvicorn has no limit for a head or for a body that stalls, and its idle timeout begins only after a
first reply. That timeout also takes a timer for each request, where one per connection will do.
So this extends its protocol class, which is not public.
"""

import asyncio
from time import monotonic

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEAD_SECONDS = 30
_HEAD_BYTES = 1024 * 1024
_BODY_SECONDS, _LEAST_BODY_BYTES = 30, 8 * 1024  # slower than any modem


class RequestLimits(HttpToolsProtocol):
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None
    _last_whole: object = None
    _body_bytes = 0  # since the last check
    _body_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since = monotonic()
        self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._check_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.scope is not self.scope:  # within a head
            self._head_bytes += len(data)
            if not self._head_timer:
                self._head_timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)
            if self._head_bytes > _HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The request's head is larger than 1 MB.")
            return
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer, self._head_bytes = None, 0
        if self._last_whole is not self.scope:  # within a body
            self._body_bytes += len(data)
            if not self._body_timer:
                self._body_timer = self.loop.call_later(_BODY_SECONDS, self._check_body)
        elif self._body_timer:
            self._body_timer.cancel()
            self._body_timer, self._body_bytes = None, 0

    def on_message_complete(self) -> None:
        self._last_whole = self.scope
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_since = monotonic()
        if self.pipeline:
            return super().on_response_complete()
        self.server_state.total_requests += 1
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _check_idle(self) -> None:
        if (
            self._head_timer
            or self._body_timer
            or (self.cycle and not self.cycle.response_complete)
        ):
            self._idle_since = monotonic()
        if (left := self._idle_since + self.timeout_keep_alive - monotonic()) > 0:
            self._idle_timer = self.loop.call_later(left, self._check_idle)
        else:
            self.timeout_keep_alive_handler()

    def _check_body(self) -> None:
        held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue
        if self._body_bytes < _LEAST_BODY_BYTES and not held_back:
            self.transport.close()
        elif not self.transport.is_closing():
            # A caller that we hold back may be let through only just before the next check.
            self._body_bytes = _LEAST_BODY_BYTES if held_back else 0
            self._body_timer = self.loop.call_later(_BODY_SECONDS, self._check_body)
