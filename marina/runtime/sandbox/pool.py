"""Shares helper processes between tenants, and stops the jobs that pass their limits.

A tenant has one quick job running at a time, and waiting tenants take turns. While a helper is
free for others, its next few are sent ahead, which saves a change of process for each.
Most jobs end within a millisecond and are never looked at. One that lasts is watched:

- at once, a spare helper is started for the others;

- after `_SLOW_SECONDS` its tenant is known as slow. Slow tenants always leave one helper alone,
  which is started if need be;
- after `_LONG_SECONDS` it drops to a low priority and takes its helper out of the pool for good.

A helper has one implicit timezone for life. A job that needs another gets a new helper. For that
the pool grows to twice its size, and then the new one takes the place of an idle one.

A job is charged for the time it computes or sleeps, not for the time it waits for a processor.
"""

import asyncio
import logging
import pickle
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from marina.core.refusals import Cause, Refusal
from marina.runtime.sandbox.helper import HARD_MEMORY_BYTES, Outcome, frame
from marina.runtime.sandbox.process import HelperProcess, Usage

log = logging.getLogger(__name__)

MEMORY_BYTES = HARD_MEMORY_BYTES // 2
BLOATED_BYTES = 160 * 1024 * 1024  # Saxon's heap only grows

_TICK_SECONDS = 0.02
_SLOW_SECONDS = 0.03
_LONG_SECONDS = 0.25
_SLOW_TENANT_SECONDS = 60
_JOBS_PER_TENANT = 2
_JOBS_AHEAD, _AHEAD_BYTES = 16, 16 * 1024
# A pool in steady use keeps a second helper warm, so that a slow job never holds the only one.
_STEADY_USE_JOBS = 30
# At its low priority a long job may hardly run, so it also ends at this multiple of its limit.
_STARVED_FACTOR = 3


@dataclass(eq=False, slots=True)
class SandboxCall:
    name: str
    module: str
    message: bytes
    tenant: int
    seconds: float
    result: asyncio.Future[Any]
    offset: int | None = None  # the implicit timezone that it needs, if any
    retried: bool = False


@dataclass(eq=False, slots=True)
class _Helper:
    offset: int
    process: HelperProcess = field(init=False)
    ready: bool = False
    bloated: bool = False
    long: bool = False
    modules: set[str] = field(default_factory=set)
    job: SandboxCall | None = None
    ahead: deque[SandboxCall] = field(default_factory=deque)  # of the same tenant, and already sent
    watched_since: float | None = None
    free_seconds: float = 0.0  # its processor time that the job is not charged for

    def suits(self, job: SandboxCall) -> bool:
        return job.offset in (None, self.offset)


class Pool:
    def __init__(self, size: int) -> None:
        self._size = max(2, size)
        self._helpers: list[_Helper] = []
        self._waiting: dict[int, deque[SandboxCall]] = {}  # in order of turn
        self._slow: TTLCache[int, bool] = TTLCache(10_000, _SLOW_TENANT_SECONDS)
        self._tick: asyncio.TimerHandle | None = None
        self._dying: set[asyncio.Future[int]] = set()
        self._jobs = 0
        self._offset = 0  # of spare helpers: the one that was last needed
        self._closed = False

    @property
    def pids(self) -> list[int]:
        return [helper.process.pid for helper in self._helpers]

    def submit(self, job: SandboxCall) -> None:
        if self._closed:
            raise _closing()
        self._jobs += 1
        self._offset = self._offset if job.offset is None else job.offset
        self._waiting.setdefault(job.tenant, deque()).append(job)
        self._dispatch()

    async def close(self) -> None:
        self._closed = True
        if self._tick:
            self._tick.cancel()
        for helper in list(self._helpers):
            self._remove(helper, _closing())
        self._refuse_waiting(_closing())
        await asyncio.gather(*self._dying)

    def _dispatch(self) -> None:
        awaited: dict[int, int] = {}  # by tenant, the offset for which no helper is idle
        while self._waiting:
            in_turn = (one for one in self._waiting if one not in awaited and self._has_room(one))
            tenant = next(in_turn, None)
            idle = [helper for helper in self._helpers if helper.ready and helper.job is None]
            if tenant is None or not idle:
                break
            first = self._waiting[tenant][0]
            if (helper := next((one for one in idle if one.suits(first)), None)) is None:
                assert first.offset is not None
                awaited[tenant] = first.offset
                self._provide(first.offset, idle[-1])
                continue
            if (module := first.module) not in helper.modules:
                # Like its start, this must not count against the job, or make the tenant slow.
                helper.ready = False
                helper.modules.add(module)
                helper.process.send(frame(module))
                continue
            queue = self._waiting.pop(tenant)
            job = queue.popleft()
            if queue:
                self._waiting[tenant] = queue
            if not job.result.done():  # else its caller was cancelled
                helper.job, helper.watched_since = job, None
                helper.process.send(job.message)
        if self._waiting and any(h.ready and h.job is None for h in self._helpers):
            for helper in self._helpers:
                if helper.offset not in awaited.values():
                    self._send_ahead(helper)
        if not self._helpers and self._waiting:
            self._add_helper(self._offset)
        if self._tick is None and self._helpers:
            self._tick = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._watch)

    def _provide(self, offset: int, idle: _Helper) -> None:
        """Starts a helper with this offset, unless one will soon be free."""
        if any(one.offset == offset and not self._is_held(one) for one in self._helpers):
            return
        if sum(not helper.long for helper in self._helpers) >= 2 * self._size:
            self._remove(idle)
        self._add_helper(offset)

    def _send_ahead(self, helper: _Helper) -> None:
        if helper.job is None or helper.bloated or self._is_held(helper):
            return
        if (queue := self._waiting.get(helper.job.tenant)) is None:
            return
        while queue and len(helper.ahead) < _JOBS_AHEAD:
            is_prepared = queue[0].module in helper.modules and helper.suits(queue[0])
            if not is_prepared or len(queue[0].message) > _AHEAD_BYTES:
                return
            if not (job := queue.popleft()).result.done():
                helper.ahead.append(job)
                helper.process.send(job.message)
        if not queue:
            del self._waiting[helper.job.tenant]

    def _requeue(self, helper: _Helper) -> None:
        """Requeues the jobs sent ahead to a helper that will not be heard after its present one."""
        while helper.ahead:
            job = helper.ahead.pop()
            self._waiting.setdefault(job.tenant, deque()).appendleft(job)

    def _has_room(self, tenant: int) -> bool:
        own = [helper for helper in self._helpers if helper.job and helper.job.tenant == tenant]
        if own and (len(own) >= _JOBS_PER_TENANT or not all(helper.long for helper in own)):
            return False
        if tenant not in self._slow:
            return True
        if sum(helper.long for helper in self._helpers) >= self._size:
            return False
        return sum(helper.ready and not self._is_held(helper) for helper in self._helpers) > 1

    def _is_held(self, helper: _Helper) -> bool:
        return helper.job is not None and (helper.long or helper.job.tenant in self._slow)

    def _add_helper(self, offset: int) -> None:
        helper = _Helper(offset)
        try:
            helper.process = HelperProcess(
                offset,
                lambda message: self._on_message(helper, message),
                lambda: self._on_exit(helper),
            )
        except OSError:
            log.exception("A sandbox helper could not be started.")
            self._on_failed_start()
        else:
            self._helpers.append(helper)

    def _on_message(self, helper: _Helper, message: bytes) -> None:
        job, helper.job, helper.ready = helper.job, None, True
        outcome: Outcome = "returned"
        if job is not None:
            outcome, value = pickle.loads(message)
            _resolve(job, outcome, value)
        if helper.long or outcome == "exhausted":
            self._remove(helper)
        elif helper.ahead:
            helper.job, helper.watched_since = helper.ahead.popleft(), None
        bloated = [other for other in self._helpers if other.bloated and other.job is None]
        if bloated and any(
            other.ready and not (other.bloated or other.long) for other in self._helpers
        ):
            self._remove(bloated[0])
        self._dispatch()

    def _on_exit(self, helper: _Helper) -> None:
        job = helper.job
        if job is not None and not job.retried:
            # Something else may have killed it, and a pure function can be run again.
            job.retried, helper.job = True, None
            helper.ahead.appendleft(job)
        self._remove(helper, Refusal(Cause.LIMIT, "It crashed, most likely for lack of memory."))
        if not helper.ready and not helper.modules:
            log.error("A sandbox helper ended while it was starting.")
            self._on_failed_start()
        self._dispatch()

    def _on_failed_start(self) -> None:
        message = "No process could be started for this work. Try again later."
        self._refuse_waiting(Refusal(Cause.UNAVAILABLE, message))

    def _refuse_waiting(self, refusal: Refusal) -> None:
        for queue in self._waiting.values():
            for job in queue:
                _resolve(job, "refused", refusal)
        self._waiting.clear()

    def _remove(self, helper: _Helper, refusal: Refusal | None = None) -> None:
        self._helpers.remove(helper)
        self._requeue(helper)
        gone = helper.process.kill()
        self._dying.add(gone)
        gone.add_done_callback(self._dying.discard)
        if helper.job is not None:
            _resolve(helper.job, "refused", refusal)

    def _watch(self) -> None:
        self._tick = None
        for helper in [helper for helper in self._helpers if helper.ready]:
            usage = helper.process.usage()
            helper.bloated = helper.bloated or usage.memory_bytes > BLOATED_BYTES
            if helper.job is not None and (
                refusal := self._enforce_limits(helper, helper.job, usage)
            ):
                self._remove(helper, refusal)
        if self._needs_helper():
            self._add_helper(self._offset)
        if self._waiting or any(helper.job for helper in self._helpers):
            self._dispatch()

    def _enforce_limits(self, helper: _Helper, job: SandboxCall, usage: Usage) -> Refusal | None:
        now = asyncio.get_running_loop().time()
        if helper.watched_since is None:
            helper.watched_since, helper.free_seconds = now, usage.cpu_seconds
        elif usage.asleep:
            helper.free_seconds -= _TICK_SECONDS
        charged = usage.cpu_seconds - helper.free_seconds
        if charged >= _SLOW_SECONDS or usage.memory_bytes > MEMORY_BYTES:
            self._slow[job.tenant] = True
        if charged >= _LONG_SECONDS and not helper.long:
            helper.long, helper.watched_since = True, now
            helper.process.lower_priority()
            self._requeue(helper)
        if usage.memory_bytes > MEMORY_BYTES:
            return _too_large()
        starved = helper.long and now - helper.watched_since >= _STARVED_FACTOR * job.seconds
        if charged >= job.seconds or starved:
            return Refusal(Cause.LIMIT, f"It was stopped at the time limit of {job.seconds:g} s.")
        return None

    def _needs_helper(self) -> bool:
        pooled = [helper for helper in self._helpers if not (helper.long or helper.bloated)]
        if len(pooled) >= self._size or len(self._helpers) >= 3 * self._size:
            return False
        if not all(helper.ready for helper in pooled):
            return False
        if len(pooled) < 2 and self._jobs > _STEADY_USE_JOBS:
            return True
        free = sum(not self._is_held(helper) for helper in pooled)
        running = {helper.job.tenant for helper in pooled if helper.job}
        kept_waiting = [tenant for tenant in self._waiting if tenant not in running]
        if any(tenant in self._slow for tenant in kept_waiting):
            return free < 2
        return free == 0 or (len(running) == len(pooled) and bool(kept_waiting))


def _resolve(job: SandboxCall, outcome: Outcome, value: Any) -> None:
    if outcome == "failed":
        log.error("%s failed in the sandbox, for tenant %d:\n%s", job.name, job.tenant, value)
        value = Refusal(Cause.INVALID, "Marina could not process this input. Its log says why.")
    if job.result.done():
        return
    if outcome == "returned":
        job.result.set_result(value)
    else:
        job.result.set_exception(_too_large() if outcome == "exhausted" else value)


def _too_large() -> Refusal:
    return Refusal(Cause.LIMIT, f"It was stopped at the memory limit of {MEMORY_BYTES >> 20} MB.")


def _closing() -> Refusal:
    return Refusal(Cause.UNAVAILABLE, "The server is stopping. Try again.")
