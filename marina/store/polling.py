"""The loop of those who make what runs match the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from marina.store.database import DatabaseUnavailable

_LOOK_SECONDS = 10
_AFTER_FAULT_SECONDS = 2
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
                log.warning("waiting for the database: %s", str(error) or "it does not answer")
            away = True
            outage()
        except Exception:  # ending the process would take down what it serves, and mend nothing
            log.exception("a look at the fleet failed")
            await asyncio.sleep(_AFTER_FAULT_SECONDS)
        await asyncio.sleep(seconds)
