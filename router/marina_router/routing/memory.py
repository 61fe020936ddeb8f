"""What a router holds for the request or delivery that it is working on.

Bodies, replies and deliveries have a share each, so that a tenant's slow uploads or slow receivers
do not hold up its replies. `marina.runtime.memory` has the rules.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from starlette.types import Message, Send

from marina.core.refusals import Cause, Refusal
from marina.runtime.memory import MB, Hold, Share
from marina.runtime.retry import HOLD_SECONDS

BODY_BYTES, REPLY_BYTES, DELIVERY_BYTES = 8 * MB, 16 * MB, 8 * MB
PAGE_BYTES = 4 * MB  # a page ends with the entry that reaches this
_WAITING_BODIES = 200  # each has what the server has read ahead
_SLICE_BYTES = 256 * 1024
_SLICE_SECONDS = 60


@dataclass(slots=True, eq=False)
class TenantShares:
    bodies: Share = field(default_factory=lambda: Share(BODY_BYTES))
    replies: Share = field(default_factory=lambda: Share(REPLY_BYTES))
    deliveries: Share = field(default_factory=lambda: Share(DELIVERY_BYTES))


class Holds:
    """The memory that the request or delivery in this task holds, once something is large."""

    __slots__ = ("body", "of_delivery", "reply")

    def __init__(self, of_delivery: bool = False) -> None:
        self.body: Hold | None = None
        self.reply: Hold | None = None
        self.of_delivery = of_delivery
        _current.set(self)

    def close(self) -> None:
        if self.body:
            self.body.close()
        if self.reply:
            self.reply.close()
        self.body = self.reply = _CLOSED  # for tasks that outlive the work that started them


_current: ContextVar[Holds | None] = ContextVar("holds", default=None)
_CLOSED = Hold(Share(0))
_CLOSED.close()


def reply_hold(shares: TenantShares) -> Hold:
    """The hold for what the current work reads. It is given back when that work ends."""
    if (holds := _current.get()) is None:  # Marina's own work, which no tenant can multiply
        return _CLOSED
    if holds.reply is None:
        holds.reply = Hold(shares.deliveries if holds.of_delivery else shares.replies)
    return holds.reply


@contextlib.contextmanager
def part_of_request(shares: TenantShares) -> Iterator[None]:
    """Count what one entry of a batch or list reads, and give it back when that is done."""
    outer, whole = _current.get(), reply_hold(shares)
    holds = Holds()
    holds.reply = Hold(whole.share, whole)
    try:
        yield
    finally:
        holds.close()
        _current.set(outer)


async def count_body(shares: TenantShares, size: int) -> None:
    """Count a piece of a request's body, and wait if the tenant's share is full."""
    holds = _current.get()
    assert holds
    hold = holds.body = holds.body or Hold(shares.bodies)
    if hold.try_take(size):
        return
    if hold.share.waiting < _WAITING_BODIES:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HOLD_SECONDS):
                return await hold.take(size)
    raise Refusal(
        Cause.RATE,
        f"This tenant has over {hold.share.limit // MB} MB of requests under way, so nothing was"
        " done. Send fewer large requests at a time.",
    )


class Stalled(Exception):
    """The caller has stopped reading its reply."""


def in_slices(send: Send) -> Send:
    """A `send` that returns only when the caller has taken a large body, so its hold lasts."""

    def sending(message: Message) -> Awaitable[None]:
        is_long = "more_body" in message or len(message.get("body", b"")) > _SLICE_BYTES
        return _send_in_slices(send, message) if is_long else send(message)

    return sending


async def _send_in_slices(send: Send, message: Message) -> None:
    """Send a body slice by slice, as the caller reads it.

    The server would take a body of any size at once, and keep a copy until it is read.
    """
    body = message.get("body", b"")
    for start in range(0, len(body) or 1, _SLICE_BYTES):
        end = start + _SLICE_BYTES
        more = end < len(body) or message.get("more_body", False)
        try:
            async with asyncio.timeout(_SLICE_SECONDS):
                await send({**message, "body": body[start:end], "more_body": more})
        except TimeoutError:
            raise Stalled from None
        if end <= len(body):
            await asyncio.sleep(0)
