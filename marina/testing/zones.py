"""Runs the queries that need a time zone other than UTC in helper processes, as a server does."""

import asyncio
from collections.abc import Callable
from functools import cache
from threading import Thread

from marina.core.step_context import Arguments, InZone, Result
from marina.runtime.sandbox import Sandbox


@cache
def _sandbox() -> tuple[Sandbox, asyncio.AbstractEventLoop]:
    """It has a thread of its own, since a test's may run a loop. Helpers end with the process."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return Sandbox(), loop


def in_process_if_utc(function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
    offset = function.offset if isinstance(function, InZone) else 0
    if not offset:
        return function(*args)
    sandbox, loop = _sandbox()
    return asyncio.run_coroutine_threadsafe(sandbox.run(function, *args, tenant=0), loop).result()
