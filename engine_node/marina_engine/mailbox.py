"""What one engine owes one destination.

Each case has a lane, with at most one delivery under way. Memory is bounded: a lane that waits
forgets its events and reads them again later, and when there are too many lanes, further cases are
left behind in the database until a sweep takes them up. Events count against the tenant's share for
deliveries. A lane keeps large ones only while it sends, so none holds up others while it waits.
"""

import asyncio
import random
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from time import monotonic

from marina.core.history import HistoryEvent
from marina.core.refusals import Refusal
from marina.protocol.link import LinkLost
from marina.protocol.messages import AnyMessage, Deliver, Delivered
from marina.runtime.background import now_ms
from marina.runtime.memory import MB, SMALL, Hold, size_of
from marina.runtime.metrics import FailingDelivery
from marina.store import commits
from marina.store.commits import Write
from marina.store.destinations import WORKLIST
from marina.store.fair_share import current_tenant
from marina.store.steps import owed_by_case, owing_cases, read_history_page
from marina.store.tenants import TenantState
from marina_engine.cache import LiveCase
from marina_engine.context import EpochContext
from marina_engine.subscriptions import Subscriptions

_UNDER_WAY = 32
_LANES = 2000
_ACTIVE = TenantState.ACTIVE  # an enum's member is slow to look up
_WAITING_WITH_EVENTS = 256
_EVENTS_PER_DELIVERY = 32
_UNCOUNTED_BYTES = 2048  # the limits above bound these
_STEPS_PER_READ, _BYTES_PER_READ = 32, 2 * MB
_FIRST_RETRY_SECONDS = 0.25
_LAST_RETRY_SECONDS = 30.0
_FAILURES_BEFORE_GIVING_WAY = 7


def _backoff(failures: int) -> float:
    longest = min(_LAST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 16))
    return longest * random.uniform(0.75, 1)


@dataclass(slots=True, eq=False)
class CaseQueue:
    mailbox: "Mailbox"
    number: int
    specification_id: int
    behind: bool  # the database has events that `queue` lacks
    has_row: bool = False
    queue: list[HistoryEvent] = field(default_factory=list)
    unread: int = 0  # the first sequence that has not been in `queue`; 0 if only the row knows
    newest: int = 0  # the last sequence committed for this destination
    expected: int = 0  # steps on their way to the database
    active: bool = False  # waiting for its turn, under way, or waiting for a retry
    sending: bool = False
    failures: int = 0
    hold: Hold = field(init=False)  # for `queue`

    def __post_init__(self) -> None:
        self.hold = Hold(self.mailbox.share)

    def has_room_for(self, history_events: list[HistoryEvent]) -> bool:
        if len(self.queue) >= _EVENTS_PER_DELIVERY:
            return False
        if (size := size_of(history_events)) <= _UNCOUNTED_BYTES:
            return True
        waits = self.active and not self.sending
        return not (waits and self.hold.size + size > SMALL) and self.hold.try_take(size)

    def forget_events(self) -> None:
        if self.queue:
            self.unread, self.queue, self.behind = self.queue[0].sequence, [], True
            self.hold.resize(0)


class Mailbox:
    def __init__(self, context: EpochContext, tenant_id: int, destination_id: int) -> None:
        self.tenant_id = tenant_id
        self.lanes: dict[int, CaseQueue] = {}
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
        self._left_behind = False  # rows may exist that have no lane
        self._sweep_again = False
        self._sweeping = False
        self._swept_to = 0

    def expect_launch(self, live: LiveCase, first: HistoryEvent, writes: list[Write]) -> CaseQueue:
        """Its lane stays apart until the commit, because the number may be another case's."""
        lane = CaseQueue(self, live.number, live.specification_id, False, has_row=True, expected=1)
        self._launching.add(lane)
        writes.append((commits.OWE, (*self._key(lane), first.sequence)))
        return lane

    def expect(self, live: LiveCase, first: HistoryEvent, writes: list[Write]) -> CaseQueue:
        lane = self.lanes.get(live.number)
        if lane is None:
            lane = CaseQueue(self, live.number, live.specification_id, behind=self._left_behind)
            if len(self.lanes) < _LANES:
                self.lanes[live.number] = lane
            else:
                self.has_left_behind()
        if not lane.has_row:
            lane.has_row = True
            writes.append((commits.OWE, (*self._key(lane), first.sequence)))
        lane.expected += 1
        return lane

    def committed(self, lane: CaseQueue, history_events: list[HistoryEvent]) -> None:
        lane.expected -= 1
        if lane in self._launching:
            self._launching.remove(lane)
            if lane.number in self.lanes or len(self.lanes) < _LANES:
                lane = self.lanes.setdefault(lane.number, lane)
        if not self._has(lane):
            return self.has_left_behind()
        lane.newest = history_events[-1].sequence
        if not lane.behind and lane.newest >= lane.unread:
            if lane.has_room_for(history_events):
                lane.queue += history_events
                lane.unread = lane.newest + 1
            else:
                lane.behind = True
        if not lane.active:
            self._carry_on(lane)

    def rejected(self, lane: CaseQueue) -> None:
        lane.expected -= 1
        lane.has_row = False
        self._launching.discard(lane)
        self._unsettled.add(lane)

    def has_left_behind(self) -> None:
        self._left_behind = self._sweep_again = True

    def release(self, number: int) -> None:
        if lane := self.lanes.pop(number, None):
            lane.hold.close()

    def close(self) -> None:
        for number in list(self.lanes):
            self.release(number)

    def is_idle(self) -> bool:
        return not (self.lanes or self._launching or self._left_behind or self._sweeping)

    def waiting(self) -> int:
        return len(self._ready) + len(self._retries)

    def settle(self, stopping: bool = False) -> list[Write]:
        """The writes that record what has been acknowledged."""
        writes: list[Write] = []
        for lane in filter(self._has, self._unsettled):
            if not (lane.active or lane.expected or lane.behind):
                del self.lanes[lane.number]
                if lane.unread:
                    writes.append((commits.DROP_OWED, self._key(lane)))
            elif owed_from := lane.queue[0].sequence if lane.queue else lane.unread:
                writes.append((commits.PUT_OWED, (*self._key(lane), owed_from)))
            elif not (lane.active or lane.expected or stopping):
                self._carry_on(lane)
        self._unsettled.clear()
        return writes

    def tick(self) -> None:
        now = monotonic()
        if now < self._retry_at and self._url() != self._retry_url:
            self._retry_at = 0.0
        self._ready.extend(
            lane for at, lane in self._retries if at <= now and not self._gives_way(lane)
        )
        self._retries = [(at, lane) for at, lane in self._retries if at > now]
        if self._left_behind and not self._sweeping and len(self.lanes) < _LANES // 2:
            self._sweeping = True
            self._context.background.start(self._sweep())
        self._send_what_is_ready()

    def _gives_way(self, lane: CaseQueue) -> bool:
        """Cases that keep failing would otherwise take up all lanes for good."""
        crowded = self._left_behind and len(self.lanes) >= _LANES // 2
        at_rest = self._has(lane) and not lane.expected and lane not in self._unsettled
        if not (crowded and at_rest and lane.failures >= _FAILURES_BEFORE_GIVING_WAY):
            return False
        self.release(lane.number)
        self.has_left_behind()
        return True

    def _key(self, lane: CaseQueue) -> tuple[int, int, int]:
        return self.tenant_id, lane.number, self._destination_id

    def _url(self) -> str:
        known = self._context.directory.cached(self.tenant_id)
        destinations = known.tenant.destinations if known else ()
        return next((one.url for one in destinations if one.id == self._destination_id), "")

    def _has(self, lane: CaseQueue) -> bool:
        return self.lanes.get(lane.number) is lane

    def _carry_on(self, lane: CaseQueue) -> None:
        lane.active = bool(lane.queue or lane.behind)
        if lane.hold.size > SMALL:
            return self._send_next(lane)
        if lane.active:
            if len(self._ready) > _WAITING_WITH_EVENTS:
                lane.forget_events()
            self._ready.append(lane)
        self._send_what_is_ready()

    def _send_next(self, lane: CaseQueue) -> None:
        self._ready.appendleft(lane)
        self._send_what_is_ready()
        if not lane.sending and lane.hold.size > SMALL:
            lane.forget_events()

    def _send_what_is_ready(self) -> None:
        now = monotonic()
        if now < self._retry_at or (self._outages and now < self._paused_until):
            return
        at_once = 1 if self._outages or self._overloaded else _UNDER_WAY
        while self._ready and self._under_way < at_once:
            lane = self._ready[0]
            if self._has(lane):
                if not lane.queue:
                    if self._is_cut_off(self._context.directory.cached(self.tenant_id)):
                        return
                    self._context.background.start(self._catch_up(lane))
                elif not self._send(lane):
                    return
                self._under_way += 1
            self._ready.popleft()

    def _is_cut_off(self, known: Subscriptions | None) -> bool:
        """Then events that were read could not be sent."""
        state = known.tenant.state if known else None
        if state is _ACTIVE:
            return not self._context.routers
        held = state is TenantState.HELD and self._destination_id != WORKLIST
        return held or state is TenantState.SUSPENDED or not self._context.routers

    def _send(self, lane: CaseQueue) -> bool:
        routers = self._context.routers
        known = self._context.directory.cached(self.tenant_id)
        if known is None or self._is_cut_off(known):
            return False
        router = routers[lane.number % len(routers)]
        # A delivery has the events of one version, which need not be the case's present one.
        version, first = lane.queue[0].specification_id, lane.queue[:_EVENTS_PER_DELIVERY]
        history_events = list(takewhile(lambda one: one.specification_id == version, first))
        ids = (self._destination_id, lane.number, version or lane.specification_id)
        try:
            answer = router.call(
                Deliver(self.tenant_id, known.tenant.revision, *ids, history_events)
            )
        except LinkLost:
            routers.remove(router)
            return self._send(lane)
        lane.sending = True
        answer.add_done_callback(partial(self._answered, lane))
        return True

    def _answered(self, lane: CaseQueue, answered: asyncio.Future[AnyMessage]) -> None:
        self._under_way -= 1
        lane.sending = False
        answer = None if answered.exception() else answered.result()
        if not isinstance(answer, Delivered):
            # The router's trouble, not the destination's.
            return self._retry(lane, 0)
        del lane.queue[: answer.count]
        self._overloaded = answer.overloaded
        if lane.hold.size and not lane.queue:
            lane.hold.resize(0)
        self._unsettled.add(lane)
        if answer.error:
            return self._failed(lane, answer)
        self._outages = lane.failures = 0
        if not self._retries:
            self.failure = None
        self._carry_on(lane)

    def _failed(self, lane: CaseQueue, answer: Delivered) -> None:
        since = self.failure.since if self.failure else now_ms()
        self.failure = FailingDelivery(self.tenant_id, self._destination_id, answer.error, since)
        if answer.retry_after:
            self._retry_at = max(self._retry_at, monotonic() + answer.retry_after)
            self._retry_url = self._url()
        if not answer.unreachable:
            self._outages = 0
            lane.failures += 1
        elif monotonic() >= self._paused_until:
            self._outages += 1
            self._paused_until = monotonic() + _backoff(self._outages)
        self._retry(lane, 0 if answer.unreachable else _backoff(lane.failures))

    def _retry(self, lane: CaseQueue, seconds: float) -> None:
        lane.forget_events()
        self._retries.append((monotonic() + seconds, lane))
        self._send_what_is_ready()

    async def _catch_up(self, lane: CaseQueue) -> None:
        current_tenant.set(self.tenant_id)
        try:
            await self._read_events(lane)
        except Refusal:
            self._under_way -= 1
            return self._retry(lane, _FIRST_RETRY_SECONDS)
        except Exception:
            self._under_way -= 1
            self._failed(lane, Delivered(0, f"The history of case {lane.number} cannot be read."))
            raise
        self._under_way -= 1
        self._unsettled.add(lane)
        if lane.queue:
            self._send_next(lane)
        else:
            self._carry_on(lane)

    async def _read_events(self, lane: CaseQueue) -> None:
        context, case = self._context, (self.tenant_id, lane.number)
        if not lane.unread:
            await context.committer.barrier()
            newest = lane.newest
            owed = await context.database.read(owed_by_case, *case)
            if self._destination_id not in owed:
                lane.has_row, lane.behind = False, lane.newest != newest
                return
            lane.unread = owed[self._destination_id]
        known = await context.directory.get(self.tenant_id)
        newest = lane.newest
        try:
            found, more = await lane.hold.read(
                lambda: context.tenant_database.read(
                    read_history_page, *case, lane.unread, _STEPS_PER_READ, _BYTES_PER_READ
                )
            )
            models = {
                version: await context.models.get(self.tenant_id, version or lane.specification_id)
                for version in {one.specification_id for one in found}
            }
            lane.queue = [
                one
                for one in found
                if self._destination_id
                in known.destinations(models[one.specification_id], one.event)
            ]
        finally:
            lane.hold.resize(size_of(lane.queue) if lane.queue else 0)
        lane.unread = more or (found[-1].sequence + 1 if found else lane.unread)
        lane.behind = bool(more) or lane.newest != newest

    async def _sweep(self) -> None:
        """Gives lanes to cases that were left behind, in passes by number."""
        context, room = self._context, _LANES // 2
        try:
            if not self._swept_to:
                self._sweep_again = False
            moves = context.moves_begun
            if context.moving:
                return
            await context.committer.barrier()
            ids = (context.engine_id, self.tenant_id, self._destination_id)
            found = await context.database.read(owing_cases, *ids, self._swept_to, room)
            if moves != context.moves_begun:
                return
            self._swept_to = found[-1][0] if len(found) == room else 0
            for number, specification_id in found:
                if number not in self.lanes:
                    lane = self.lanes[number] = CaseQueue(
                        self, number, specification_id, behind=True
                    )
                    self._carry_on(lane)
            self._left_behind = bool(self._swept_to) or self._sweep_again
        except Refusal:  # the database is away, and the next tick tries again
            return
        finally:
            self._sweeping = False
