"""The loop of those who make what runs match the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from store.database import DatabaseUnavailable

_LOOK_SECONDS = 10
log = logging.getLogger(__name__)


async def keep_looking(
    look: Callable[[], Awaitable[None]], seconds: float, outage: Callable[[], None] = lambda: None
) -> None:
    """Look every so many seconds, and call `outage` each time that the database was away."""
    away = False
    while True:
        try:
            async with asyncio.timeout(_LOOK_SECONDS):
                await look()
            away = False
        except (DatabaseUnavailable, TimeoutError) as error:
            if not away:
                log.warning("waiting for the database: %s", error)
            away = True
            outage()
        await asyncio.sleep(seconds)
