"""Lets the kernel, which is plain functions, wait for a helper without holding up the loop."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from time import monotonic
from typing import Any

from greenlet import getcurrent, greenlet

from marina.core.step_context import Arguments, Result, StepContext

_TURN_SECONDS = 0.004

Room = Callable[[], Awaitable[None]]  # waits until there is room for a step's result


class Stepper:
    """A greenlet that does one step after another, since a new one costs more than most steps."""

    def __init__(self, run: Callable[..., Awaitable[Any]], turns: Mapping[int, asyncio.Lock]):
        """Takes the sandbox's `run`, and per tenant the lock that a long step computes under."""
        self._run = run
        self._turns = turns
        self._has_turn = False
        self._greenlet = greenlet(self._work)
        self._caller = getcurrent()
        self._tenant = 0
        self._room: Room | None = None
        self._turn_ends = 0.0
        self._result: Any = None
        self._error: BaseException | None = None

    def begin(
        self, work: Callable[[StepContext], Any], now: int, tenant: int, room: Room | None
    ) -> Awaitable[Any] | None:
        """Runs the step until it ends, or until it needs what this returns to be awaited."""
        self._caller, self._tenant, self._room = getcurrent(), tenant, room
        self._turn_ends = monotonic() + _TURN_SECONDS
        wanted: Awaitable[Any] | None = self._greenlet.switch(
            [work, StepContext(now, self._offload, self._pause)]
        )
        return wanted

    def is_turn_over(self) -> bool:
        return monotonic() > self._turn_ends

    async def resume_until_done(self, wanted: Awaitable[Any] | None) -> None:
        while wanted is not None:
            try:
                resume, value = self._greenlet.switch, await wanted
            except BaseException as error:  # a cancellation too, so that the step unwinds
                resume, value = self._greenlet.throw, error
            self._caller, self._turn_ends = getcurrent(), monotonic() + _TURN_SECONDS
            wanted = resume(value)

    def outcome(self) -> Any:
        result, error, self._result, self._error = self._result, self._error, None, None
        self._room = None
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # else the traceback and this frame keep each other alive

    def close(self) -> None:
        self._greenlet.throw()

    def _work(self, step: list[Any]) -> None:
        while True:
            try:
                self._result = step[0](step[1])
            except BaseException as error:
                self._error = error
            self._end_turn()
            step.clear()  # an idle greenlet must not keep a case alive
            step = self._caller.switch(None)

    def _offload(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        self._end_turn()
        result: Result = self._caller.switch(self._run(function, *args, tenant=self._tenant))
        return result

    def _pause(self) -> None:
        if monotonic() > self._turn_ends:
            self._caller.switch(self._next_turn())

    async def _next_turn(self) -> None:
        if not self._has_turn:
            self._has_turn = await self._turns[self._tenant].acquire()
        await asyncio.sleep(0)
        if self._room:
            await self._room()

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turns[self._tenant].release()
