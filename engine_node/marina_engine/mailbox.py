"""Delivers one engine's events to one destination.

Each case has a queue, with at most one delivery under way. Memory is bounded: a queue that waits
drops its events and reads them again later, and when there are too many queues, further cases stay
in the database until a sweep finds them. Events count against the tenant's share for deliveries.
A queue keeps large ones only while it sends, so none holds up others while it waits.
"""

import random
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from marina.core.history import HistoryEvent
from marina.core.refusals import Refusal
from marina.protocol.link import LinkLost
from marina.protocol.messages import AnyMessage, Deliver, Delivered
from marina.runtime.background import now_ms
from marina.runtime.backoff import backoff
from marina.runtime.memory import MB, SMALL, Hold, size_of
from marina.runtime.metrics import FailingDelivery
from marina.store import commits
from marina.store.commits import Write
from marina.store.destinations import WORKLIST
from marina.store.fair_share import current_tenant
from marina.store.steps import cases_with_undelivered, read_history_page, undelivered_by_case
from marina.store.tenants import TenantState
from marina_engine.cache import LiveCase
from marina_engine.context import EpochContext
from marina_engine.subscriptions import Subscriptions

_UNDER_WAY = 32
_MAX_QUEUES = 2000
_ACTIVE = TenantState.ACTIVE  # an enum's member is slow to look up
_CROWD = 256  # waiting queues, beyond which each keeps only an uncounted few events
_EVENTS_PER_DELIVERY = 32
_UNCOUNTED_BYTES = 2048  # the limits above bound these
_STEPS_PER_READ, _BYTES_PER_READ = 32, 2 * MB
_FIRST_RETRY_SECONDS = 0.25
_LAST_RETRY_SECONDS = 30.0
_FAILURES_BEFORE_EVICTION = 7


def _backoff(failures: int) -> float:
    return backoff(failures, _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS) * random.uniform(0.75, 1)


@dataclass(slots=True, eq=False)
class CaseQueue:
    """The undelivered events of one case for one destination."""

    mailbox: "Mailbox"
    number: int
    specification_id: int
    behind: bool  # the database has events that `events` lacks
    has_row: bool = False
    events: list[HistoryEvent] = field(default_factory=list)
    unread: int = 0  # the first sequence that has not been in `events`; 0 if only the row knows
    newest: int = 0  # the last sequence committed for this destination
    expected: int = 0  # steps on their way to the database
    active: bool = False  # waiting for its turn, under way, or waiting for a retry
    sending: bool = False
    failures: int = 0
    trace: str | None = None  # its case's `traceparent`, unless a sweep has found it
    hold: Hold = field(init=False)  # for `events`

    def __post_init__(self) -> None:
        self.hold = Hold(self.mailbox.share)

    def has_room_for(self, history_events: list[HistoryEvent]) -> bool:
        if len(self.events) >= _EVENTS_PER_DELIVERY or (self.events and self.mailbox.is_crowded()):
            return False
        if (size := size_of(history_events)) <= _UNCOUNTED_BYTES:
            return True
        waits = self.active and not self.sending
        return not (waits and self.hold.size + size > SMALL) and self.hold.try_take(size)

    def forget_events(self) -> None:
        if self.events:
            self.unread, self.events, self.behind = self.events[0].sequence, [], True
            self.hold.resize(0)


class Mailbox:
    def __init__(self, context: EpochContext, tenant_id: int, destination_id: int) -> None:
        self.tenant_id = tenant_id
        self.queues: dict[int, CaseQueue] = {}
        self.failure: FailingDelivery | None = None
        self.share = context.shares.deliveries[tenant_id]
        self._context = context
        self._destination_id = destination_id
        self._ready: deque[CaseQueue] = deque()
        self._retries: list[tuple[float, CaseQueue]] = []
        self._unsettled: set[CaseQueue] = set()
        self._launching: set[CaseQueue] = set()
        self._under_way = 0
        self._outages = 0
        self._overloaded = False
        self._paused_until = 0.0
        self._retry_at = 0.0  # as Retry-After has asked
        self._retry_url = ""  # the URL that asked
        self._needs_sweep = False  # rows may exist that have no queue
        self._sweep_again = False
        self._sweeping = False
        self._swept_to = 0

    def expect_launch(self, live: LiveCase, first: HistoryEvent, writes: list[Write]) -> CaseQueue:
        """Makes a new case's queue, kept apart until the commit: the number may be taken."""
        queue = CaseQueue(self, live.number, live.specification_id, False, has_row=True, expected=1)
        queue.trace = live.case.trace
        self._launching.add(queue)
        writes.append((commits.ADD_OUTBOX, (*self._key(queue), first.sequence)))
        return queue

    def expect(self, live: LiveCase, first: HistoryEvent, writes: list[Write]) -> CaseQueue:
        queue = self.queues.get(live.number)
        if queue is None:
            queue = CaseQueue(self, live.number, live.specification_id, behind=self._needs_sweep)
            queue.trace = live.case.trace
            if len(self.queues) < _MAX_QUEUES:
                self.queues[live.number] = queue
            else:
                self.request_sweep()
        if not queue.has_row:
            queue.has_row = True
            writes.append((commits.ADD_OUTBOX, (*self._key(queue), first.sequence)))
        queue.expected += 1
        return queue

    def committed(self, queue: CaseQueue, history_events: list[HistoryEvent]) -> None:
        queue.expected -= 1
        if queue in self._launching:
            self._launching.remove(queue)
            if queue.number in self.queues or len(self.queues) < _MAX_QUEUES:
                queue = self.queues.setdefault(queue.number, queue)
        if not self._has(queue):
            return self.request_sweep()
        queue.newest = history_events[-1].sequence
        if not queue.behind and queue.newest >= queue.unread:
            if queue.has_room_for(history_events):
                queue.events += history_events
                queue.unread = queue.newest + 1
            else:
                queue.behind = True
        if not queue.active:
            self._schedule(queue)

    def rejected(self, queue: CaseQueue) -> None:
        queue.expected -= 1
        queue.has_row = False
        self._launching.discard(queue)
        self._unsettled.add(queue)

    def request_sweep(self) -> None:
        self._needs_sweep = self._sweep_again = True

    def release(self, number: int) -> None:
        if queue := self.queues.pop(number, None):
            queue.hold.close()

    def close(self) -> None:
        for number in list(self.queues):
            self.release(number)

    def is_idle(self) -> bool:
        return not (self.queues or self._launching or self._needs_sweep or self._sweeping)

    def is_crowded(self) -> bool:
        return len(self._ready) > _CROWD

    def waiting(self) -> int:
        return len(self._ready) + len(self._retries)

    def settle(self, stopping: bool = False) -> list[Write]:
        """Returns the writes that record what has been acknowledged."""
        writes: list[Write] = []
        for queue in filter(self._has, self._unsettled):
            if not (queue.active or queue.expected or queue.behind):
                del self.queues[queue.number]
                if queue.unread:
                    writes.append((commits.DROP_OUTBOX, self._key(queue)))
            elif owed_from := queue.events[0].sequence if queue.events else queue.unread:
                writes.append((commits.PUT_OUTBOX, (*self._key(queue), owed_from)))
            elif not (queue.active or queue.expected or stopping):
                self._schedule(queue)
        self._unsettled.clear()
        return writes

    def tick(self) -> None:
        now = monotonic()
        if now < self._retry_at and self._url() != self._retry_url:
            self._retry_at = 0.0
        self._ready.extend(
            queue for at, queue in self._retries if at <= now and not self._evict_if_failing(queue)
        )
        self._retries = [(at, queue) for at, queue in self._retries if at > now]
        if self._needs_sweep and not self._sweeping and len(self.queues) < _MAX_QUEUES // 2:
            self._sweeping = True
            self._context.background.start(self._sweep())
        self._send_what_is_ready()

    def _evict_if_failing(self, queue: CaseQueue) -> bool:
        """Releases a queue that keeps failing, if others wait for room. Returns whether it did."""
        crowded = self._needs_sweep and len(self.queues) >= _MAX_QUEUES // 2
        at_rest = self._has(queue) and not queue.expected and queue not in self._unsettled
        if not (crowded and at_rest and queue.failures >= _FAILURES_BEFORE_EVICTION):
            return False
        self.release(queue.number)
        self.request_sweep()
        return True

    def _key(self, queue: CaseQueue) -> tuple[int, int, int]:
        return self.tenant_id, queue.number, self._destination_id

    def _url(self) -> str:
        known = self._context.tenants.cached(self.tenant_id)
        destinations = known.tenant.destinations if known else ()
        return next((one.url for one in destinations if one.id == self._destination_id), "")

    def _has(self, queue: CaseQueue) -> bool:
        return self.queues.get(queue.number) is queue

    def _schedule(self, queue: CaseQueue) -> None:
        queue.active = bool(queue.events or queue.behind)
        if queue.hold.size > SMALL:
            return self._send_next(queue)
        if queue.active:
            if self.is_crowded() and size_of(queue.events) > _UNCOUNTED_BYTES:
                queue.forget_events()
            self._ready.append(queue)
        self._send_what_is_ready()

    def _send_next(self, queue: CaseQueue) -> None:
        self._ready.appendleft(queue)
        self._send_what_is_ready()
        if not queue.sending and queue.hold.size > SMALL:
            queue.forget_events()

    def _send_what_is_ready(self) -> None:
        if not self._ready:
            return
        now = monotonic()
        if now < self._retry_at or (self._outages and now < self._paused_until):
            return
        at_once = 1 if self._outages or self._overloaded else _UNDER_WAY
        while self._ready and self._under_way < at_once:
            queue = self._ready[0]
            if self._has(queue):
                if not queue.events:
                    if self._cannot_send(self._context.tenants.cached(self.tenant_id)):
                        return
                    self._context.background.start(self._catch_up(queue))
                elif not self._send(queue):
                    return
                self._under_way += 1
            self._ready.popleft()

    def _cannot_send(self, known: Subscriptions | None) -> bool:
        """Whether nothing can be sent: the tenant is paused, or there is no router."""
        state = known.tenant.state if known else None
        if state is _ACTIVE:
            return not self._context.routers
        held = state is TenantState.HELD and self._destination_id != WORKLIST
        return held or state is TenantState.SUSPENDED or not self._context.routers

    def _send(self, queue: CaseQueue) -> bool:
        routers = self._context.routers
        known = self._context.tenants.cached(self.tenant_id)
        if known is None or self._cannot_send(known):
            return False
        router = routers[queue.number % len(routers)]
        # A delivery has the events of one version, which need not be the case's present one.
        version, events = queue.events[0].specification_id, queue.events[:_EVENTS_PER_DELIVERY]
        for position, one in enumerate(events):
            if one.specification_id != version:
                del events[position:]
                break
        delivery = Deliver(
            self.tenant_id,
            known.tenant.revision,
            self._destination_id,
            queue.number,
            version or queue.specification_id,
            events,
            queue.trace,
        )
        try:
            router.ask(delivery, partial(self._answered, queue))
        except LinkLost:
            routers.remove(router)
            return self._send(queue)
        queue.sending = True
        return True

    def _answered(self, queue: CaseQueue, answer: AnyMessage | None) -> None:
        self._under_way -= 1
        queue.sending = False
        if not isinstance(answer, Delivered):
            # The router has failed, not the destination.
            return self._retry(queue, 0)
        del queue.events[: answer.count]
        self._overloaded = answer.overloaded
        if queue.hold.size and not queue.events:
            queue.hold.resize(0)
        self._unsettled.add(queue)
        if answer.error:
            return self._failed(queue, answer)
        self._outages = queue.failures = 0
        if self.failure and not self._retries and not self._is_retrying():
            self.failure = None
        self._schedule(queue)

    def _is_retrying(self) -> bool:
        """Whether a case that has failed is being tried again just now."""
        return any(queue.failures for queue in self.queues.values())

    def _failed(self, queue: CaseQueue, answer: Delivered) -> None:
        since = self.failure.since if self.failure else now_ms()
        self.failure = FailingDelivery(self.tenant_id, self._destination_id, answer.error, since)
        if answer.retry_after:
            self._retry_at = max(self._retry_at, monotonic() + answer.retry_after)
            self._retry_url = self._url()
        if not answer.unreachable:
            self._outages = 0
            queue.failures += 1
        elif monotonic() >= self._paused_until:
            self._outages += 1
            self._paused_until = monotonic() + _backoff(self._outages)
        self._retry(queue, 0 if answer.unreachable else _backoff(queue.failures))

    def _retry(self, queue: CaseQueue, seconds: float) -> None:
        queue.forget_events()
        self._retries.append((monotonic() + seconds, queue))
        self._send_what_is_ready()

    async def _catch_up(self, queue: CaseQueue) -> None:
        current_tenant.set(self.tenant_id)
        try:
            await self._read_events(queue)
        except Refusal:
            self._under_way -= 1
            return self._retry(queue, _FIRST_RETRY_SECONDS)
        except Exception:
            self._under_way -= 1
            self._failed(queue, Delivered(0, f"The history of case {queue.number} cannot be read."))
            raise
        self._under_way -= 1
        self._unsettled.add(queue)
        if queue.events:
            self._send_next(queue)
        else:
            self._schedule(queue)

    async def _read_events(self, queue: CaseQueue) -> None:
        context, case = self._context, (self.tenant_id, queue.number)
        if not queue.unread:
            await context.committer.barrier(self.tenant_id)
            newest = queue.newest
            owed = await context.database.read(undelivered_by_case, *case)
            if self._destination_id not in owed:
                queue.has_row, queue.behind = False, queue.newest != newest
                return
            queue.unread = owed[self._destination_id]
        known = await context.tenants.get(self.tenant_id)
        newest = queue.newest
        try:
            found, more = await queue.hold.read(
                lambda: context.tenant_database.read(
                    read_history_page, *case, queue.unread, _STEPS_PER_READ, _BYTES_PER_READ
                )
            )
            models = {
                version: await context.models.get(self.tenant_id, version or queue.specification_id)
                for version in {one.specification_id for one in found}
            }
            queue.events = [
                one
                for one in found
                if self._destination_id
                in known.destinations(models[one.specification_id], one.event)
            ]
        finally:
            queue.hold.resize(size_of(queue.events) if queue.events else 0)
        queue.unread = more or (found[-1].sequence + 1 if found else queue.unread)
        queue.behind = bool(more) or queue.newest != newest

    async def _sweep(self) -> None:
        """Makes queues for the cases that were left in the database, in passes by number."""
        context, room = self._context, _MAX_QUEUES // 2
        try:
            if not self._swept_to:
                self._sweep_again = False
            moves = context.moves_begun
            if context.moving:
                return
            await context.committer.barrier(self.tenant_id)
            ids = (context.engine_id, self.tenant_id, self._destination_id)
            found = await context.database.read(cases_with_undelivered, *ids, self._swept_to, room)
            if moves != context.moves_begun:
                return
            self._swept_to = found[-1][0] if len(found) == room else 0
            for number, specification_id in found:
                if number not in self.queues:
                    queue = self.queues[number] = CaseQueue(
                        self, number, specification_id, behind=True
                    )
                    self._schedule(queue)
            self._needs_sweep = bool(self._swept_to) or self._sweep_again
        except Refusal:  # the database is away, and the next tick tries again
            return
        finally:
            self._sweeping = False
