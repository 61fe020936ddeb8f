"""The connection between a router and an engine. Either side can call the other.

It begins with the caller's secret. Then each frame is a length and a list of (id, message): all
that was sent during one turn of the event loop. A call has a positive id, its answer the same id
negated, and a message that wants no answer 0.
"""

import asyncio
import hmac
import logging
from collections.abc import Callable
from functools import partial
from typing import cast

import msgspec

from marina.protocol.messages import AnyMessage, Applied, Deliver, NeedsRoom
from marina.runtime.memory import SMALL, size_of

SECRET_PURPOSE = "engine link"
_TICK_SECONDS = 1.0
_SILENT_TICKS = 5
_FRAME_BYTES = 4 * 1024 * 1024
_LIST_OF_ONE = b"\x91"  # in MessagePack

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[tuple[int, AnyMessage]]).decode
log = logging.getLogger(__name__)

Handler = Callable[["Link", int, AnyMessage], None]
OnAnswer = Callable[[AnyMessage | None], None]  # gets None if the link is lost first


def _note_sizes(messages: list[tuple[int, AnyMessage]], frame_bytes: int) -> None:
    for _, message in messages:
        if isinstance(message, Applied | Deliver):
            message.size = frame_bytes if len(messages) == 1 else size_of(message)


class LinkLost(Exception):
    """The connection has ended. The call may or may not have arrived."""


def _resolve(call: asyncio.Future[AnyMessage], answer: AnyMessage | None) -> None:
    if call.done():
        return
    if answer is None:
        call.set_exception(LinkLost())
    else:
        call.set_result(answer)


class Link(asyncio.Protocol):
    def __init__(self, handle: Handler, expected_secret: bytes = b"") -> None:
        self.closed = False
        self._is_made = False  # the loop says so a turn after it has accepted the connection
        self._handle = handle
        self._expected_secret = expected_secret
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._outgoing: list[msgspec.Raw] = []
        self._outgoing_bytes = 0
        self._calls: dict[int, OnAnswer] = {}
        self._last_id = 0
        self._silent_ticks = 0
        self._has_heard = False

    @classmethod
    async def open(cls, address: str, secret: bytes, handle: Handler) -> "Link":
        host, _, port = address.rpartition(":")
        connecting = asyncio.get_running_loop().create_connection(
            lambda: cls(handle), host, int(port)
        )
        try:
            transport, link = await asyncio.wait_for(connecting, 2 * _TICK_SECONDS)
        except OSError as error:
            raise LinkLost from error
        transport.write(secret)
        return link

    @property
    def calls_under_way(self) -> int:
        return len(self._calls)

    @property
    def is_answering(self) -> bool:
        """Whether the peer was heard lately. A proxy or a full queue can accept without it."""
        return self._has_heard and not self.closed and self._silent_ticks <= 2

    def call(self, message: AnyMessage) -> asyncio.Future[AnyMessage]:
        answer = self._loop.create_future()
        self.ask(message, partial(_resolve, answer))
        return answer

    def ask(self, message: AnyMessage, on_answer: OnAnswer) -> None:
        """Makes a call without a future. `on_answer` is called once, after this has returned."""
        if self.closed:
            raise LinkLost
        self._last_id += 1
        self._send(self._last_id, message)
        self._calls[self._last_id] = on_answer

    def answer(self, call_id: int, message: AnyMessage, room: int = 0) -> None:
        """Answers a call. An answer of more than `room` bytes is replaced by its size."""
        self._send(-call_id, message, room)

    def tell(self, message: AnyMessage) -> None:
        self._send(0, message)

    def close(self) -> None:
        self.closed = True
        if self._is_made:
            self._flush()
            self._transport.abort()
            self.connection_lost(None)

    def _send(self, call_id: int, message: AnyMessage, room: int = 0) -> None:
        # Encoded here, so that a message that cannot be encoded fails its own sender only.
        encoded = _encode((call_id, message))
        if room and len(encoded) > room:
            encoded = _encode((call_id, NeedsRoom(len(encoded))))
        if not self._outgoing:
            self._loop.call_soon(self._flush)
        self._outgoing_bytes += len(encoded)
        if self._outgoing_bytes > _FRAME_BYTES:
            return self._send_alone(encoded)
        self._outgoing.append(msgspec.Raw(encoded))

    def _send_alone(self, encoded: bytes) -> None:
        """Sends a message in a frame of its own, for which it need not be copied."""
        self._flush()
        self._outgoing_bytes = 0
        if not self._transport.is_closing():
            self._transport.writelines(((len(encoded) + 1).to_bytes(4) + _LIST_OF_ONE, encoded))

    def _flush(self) -> None:
        if self._outgoing:
            self._write(_encode(self._outgoing))
            self._outgoing, self._outgoing_bytes = [], 0

    def _write(self, frame: bytes) -> None:
        if self._transport.is_closing():
            return
        if len(frame) > SMALL:  # spares a copy, but is slower for a short frame
            self._transport.writelines((len(frame).to_bytes(4), frame))
        else:
            self._transport.write(len(frame).to_bytes(4) + frame)

    def _tick(self) -> None:
        """Sends a keepalive and closes a silent link: TCP would not notice a frozen peer."""
        self._silent_ticks += 1
        if self._silent_ticks > _SILENT_TICKS:
            self.close()
        else:
            self._write(_encode([]))
            self._ticker = self._loop.call_later(_TICK_SECONDS, self._tick)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._ticker = self._loop.call_later(_TICK_SECONDS, self._tick)
        self._is_made = True
        if self.closed:
            self.close()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        if self._expected_secret and not self._admit():
            return
        self._silent_ticks, self._has_heard = 0, True
        while len(received) >= 4 and len(received) >= (end := 4 + int.from_bytes(received[:4])):
            messages = _decode(memoryview(received)[4:end])
            del received[:end]
            if end > SMALL:
                _note_sizes(messages, end)
            for call_id, message in messages:
                if call_id >= 0:
                    self._handle(self, call_id, message)
                elif on_answer := self._calls.pop(-call_id, None):
                    on_answer(message)

    def _admit(self) -> bool:
        length = len(self._expected_secret)
        if len(self._received) < length:
            return False
        if not hmac.compare_digest(self._received[:length], self._expected_secret):
            log.warning("closed a link that did not know the deployment's key")
            self.close()
            return False
        del self._received[:length]
        self._expected_secret = b""
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._ticker.cancel()
        calls, self._calls = self._calls, {}
        for on_answer in calls.values():
            self._loop.call_soon(on_answer, None)
