"""The polling loop of supervisors and the controller, which outlasts database outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from marina.store.database import DatabaseUnavailable

_TIMEOUT_SECONDS = 10
_AFTER_FAULT_SECONDS = 2
log = logging.getLogger(__name__)


async def poll_forever(
    poll: Callable[[], Awaitable[None]], seconds: float, outage: Callable[[], None] = lambda: None
) -> None:
    """Calls `poll` every `seconds`, and `outage` each time that the database is away."""
    away = False
    while True:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await poll()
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
