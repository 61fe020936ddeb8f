"""Retries a call through a failover or a database restart, instead of failing it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from marina.core.refusals import Cause, Refusal
from marina.runtime.backoff import backoff

HOLD_SECONDS = 25.0
DISK_FULL = "The database's disk is full, so nothing can be changed. Reading still works."
Result = TypeVar("Result")


async def with_retries(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Retries while the database or an engine is away. Only for work that is safe to repeat."""
    until, failures = 0.0, 0
    while True:
        try:
            return await attempt()
        except Refusal as refusal:
            until = until or monotonic() + HOLD_SECONDS
            if refusal.cause is not Cause.UNAVAILABLE or monotonic() > until:
                raise
            if refusal.message == DISK_FULL:  # that will not pass in a moment
                raise
        failures += 1
        await asyncio.sleep(backoff(failures, 0.005, 0.1))


@contextmanager
def ignoring_refusals() -> Iterator[None]:
    """Suppresses refusals, except an outage, which says nothing about what was asked."""
    try:
        yield
    except Refusal as refusal:
        if refusal.cause is Cause.UNAVAILABLE:
            raise
