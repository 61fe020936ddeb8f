"""Sends a reply's head and body together.

uvicorn writes them apart. That is a second system call here and a second wake-up for the caller,
which together cost more than the work behind most replies. No setting changes that, so this
wraps the transport of uvicorn's protocol class, which is not public.
"""

import asyncio
from typing import Any, cast

from marina.node.request_limits import RequestLimits

_JOINED_BYTES = 64 * 1024


class CoalescedWrites(RequestLimits):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))


class _Joining:
    """Holds a write until the next one, or at most to the end of this turn of the event loop."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._held or len(data) > _JOINED_BYTES:
            held, self._held = self._held, b""
            self._transport.write(held + data)
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self._transport.is_closing():
            self.write(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
