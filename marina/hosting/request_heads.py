"""Bounds the time and memory that a caller can take before its request's head is whole.

uvicorn has no limit for either, and its idle timeout begins only after a first reply.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEAD_SECONDS = 30
_HEAD_BYTES = 1024 * 1024


class BoundedHeads(HttpToolsProtocol):
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.scope is not self.scope:  # within a head
            self._head_bytes += len(data)
            if not self._head_timer:
                self._head_timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)
            if self._head_bytes > _HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The request's head is larger than 1 MB.")
        elif self._head_timer:
            self._head_timer.cancel()
            self._head_timer, self._head_bytes = None, 0
