"""Runs pure functions on tenants' input in helper processes, under time and memory caps."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Lock

from marina.core.limits import QUERY_SECONDS
from marina.core.step_context import Arguments, InZone, Offload, Result, StepContext
from marina.runtime.sandbox.helper import frame
from marina.runtime.sandbox.pool import Pool, SandboxCall
from marina.runtime.sandbox.stepper import Room, Stepper

__all__ = ["Sandbox", "blocking_offload"]

_IDLE_STEPPERS = 64
_LARGE_JOB_BYTES, _LARGE_JOBS_PER_TENANT = 64 * 1024, 3


class Sandbox:
    """Runs jobs in helper processes, for one event loop. None starts before the first job.

    `helpers` bounds the processes for quick jobs; long jobs move out of their way.
    """

    def __init__(self, helpers: int = 3) -> None:
        self._pool = Pool(helpers)
        self._steppers: list[Stepper] = []
        self._slow: dict[int, asyncio.Lock] = {}  # tenants whose latest step used up its first turn
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._large_jobs: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LARGE_JOBS_PER_TENANT)
        )

    @property
    def pids(self) -> list[int]:
        return self._pool.pids

    async def run(
        self,
        function: Callable[[*Arguments], Result],
        *args: *Arguments,
        tenant: int,
        seconds: float = QUERY_SECONDS,
    ) -> Result:
        """Calls a module-level function in a helper. Whatever goes wrong there is a `Refusal`."""
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        offset = function.offset if isinstance(function, InZone) else None
        plain: object = function.function if isinstance(function, InZone) else function
        name = getattr(plain, "__qualname__", "A job")
        # A job is a copy of its arguments, so behind large ones it waits before it is made.
        async with self._large_jobs[tenant]:
            module, message = getattr(plain, "__module__", "builtins"), frame((plain, args))
            self._pool.submit(SandboxCall(name, module, message, tenant, seconds, result, offset))
            if len(message) > _LARGE_JOB_BYTES:
                return await result
        return await result

    async def step(
        self, work: Callable[[StepContext], Result], now: int, tenant: int, room: Room | None = None
    ) -> Result:
        """Calls `work` here, and gives way to the loop only where it offloads or pauses.

        After a pause it goes on only when `room` has returned.
        """
        if queue := self._slow.get(tenant):  # or a batch of such steps would be one long wait
            async with queue:
                await asyncio.sleep(0)
                if room:
                    await room()
        stepper = self._steppers.pop() if self._steppers else Stepper(self.run, self._turns)
        wanted = stepper.begin(work, now, tenant, room)
        if stepper.is_turn_over():
            self._slow.setdefault(tenant, queue or asyncio.Lock())
        elif queue:
            self._slow.pop(tenant, None)
        if wanted is not None:
            await stepper.resume_until_done(wanted)
        if len(self._steppers) < _IDLE_STEPPERS:
            self._steppers.append(stepper)
        else:
            stepper.close()
        result: Result = stepper.outcome()
        return result

    async def close(self) -> None:
        """Refuses the jobs that are left, and returns when every helper is gone."""
        await self._pool.close()
        while self._steppers:
            self._steppers.pop().close()


@contextmanager
def blocking_offload(seconds: float = QUERY_SECONDS) -> Iterator[Offload]:
    """An `Offload` with the server's limits, for threads that run no event loop."""
    sandbox, turn = Sandbox(), Lock()
    with closing(asyncio.new_event_loop()) as loop:

        def offload(function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
            with turn:
                job = sandbox.run(function, *args, tenant=0, seconds=seconds)
                return loop.run_until_complete(job)

        try:
            yield offload
        finally:
            loop.run_until_complete(sandbox.close())
