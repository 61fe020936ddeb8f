"""All that an engine remembers under one epoch. Dropping it is how the engine reloads."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from time import monotonic, thread_time
from typing import Any

from marina.core.refusals import Refusal
from marina.protocol import messages
from marina.protocol.link import Link
from marina.protocol.messages import AnyMessage, Refused
from marina.runtime.metrics import MetricsRecorder
from marina.store.cases import cases_to_move, count_open_cases, move_cases
from marina.store.database import DiskFull
from marina.store.fleet import ENGINE_LEASE_MS, check_epoch, record_engine_heartbeat
from marina_engine.alarms import Alarms
from marina_engine.cache import CaseCache
from marina_engine.cases import Cases
from marina_engine.context import EpochContext
from marina_engine.indexer import Indexer
from marina_engine.listing import list_cases, list_items
from marina_engine.notices import Notices
from marina_engine.outbox import Outbox
from marina_engine.recording import Recorder

_HEARTBEAT_SECONDS = 0.4
_SILENCE_SECONDS = 10

# Work that runs for as long as the epoch does. If it raises, the epoch ends.
Extension = Callable[["Epoch"], Coroutine[Any, Any, None]]


class Epoch:
    def __init__(self, context: EpochContext, metrics: MetricsRecorder) -> None:
        self.context = context
        self.cache = CaseCache()
        self.outbox = Outbox(context)
        self.recorder = Recorder(context, self.cache, self.outbox)
        self.cases = Cases(context, self.cache, self.recorder)
        self.arrival_hooks: list[Callable[[], None]] = []  # called after cases have moved here
        self._metrics = metrics
        self._alarms = Alarms(context, self.cases)
        self._notices = Notices()
        self._indexer = Indexer(context)
        self._arrivals = 0
        self._arrived = asyncio.Event()
        self._moving = asyncio.Lock()
        self.recorder.alarm_set = self._alarms.set
        context.tenants.on_change = lambda: self._alarms.set(0)  # one may have been resumed
        self.recorder.observers.append(self._notices.committed)
        self.recorder.index = self._indexer.committed
        self.arrival_hooks.append(self._indexer.cases_arrived)

    async def run(self, extensions: Sequence[Extension], serving: Callable[[], None]) -> None:
        """Runs the epoch's background tasks. It ends only by raising."""
        try:
            await self.context.storage.load()
            await self.outbox.inherit_failures()  # or the first report would have none
            await self._send_heartbeat()
            async with asyncio.TaskGroup() as tasks:
                for extension in extensions:
                    tasks.create_task(extension(self))
                tasks.create_task(self.context.committer.run())
                tasks.create_task(self.context.committer.run_isolated())
                tasks.create_task(self._send_heartbeats())
                tasks.create_task(self._refresh_tenants())
                tasks.create_task(self._rescan())
                tasks.create_task(self._alarms.run())
                tasks.create_task(self.outbox.run())
                tasks.create_task(self.context.storage.run())
                tasks.create_task(self._indexer.run())
                serving()
        finally:
            self.context.lease_until = 0
            await self.context.background.cancel()
            self.cases.commands.clear()

    def handle(self, link: Link, call_id: int, message: AnyMessage) -> None:
        if type(message) is messages.Apply:
            started, tenant_id, room = monotonic(), message.tenant_id, message.room

            def answer(answer: AnyMessage) -> None:
                self._metrics.count(tenant_id, monotonic() - started)
                link.answer(call_id, answer, room)

            return self.cases.submit(message, answer)
        match message:
            case messages.Hello():
                self.context.routers.append(link)
            case messages.Watch():
                self._notices.watch(link, message)
                link.answer(call_id, messages.Watching())
            case messages.ListCases():
                self._answer_later(link, call_id, list_cases(self.context, message))
            case messages.ListItems():
                self._answer_later(link, call_id, list_items(self.context, message))
            case messages.MoveCases():
                self._answer_later(link, call_id, self._move(message))

    def _answer_later(self, link: Link, call_id: int, work: Awaitable[AnyMessage]) -> None:
        async def answer() -> None:
            try:
                link.answer(call_id, await work)
            except Refusal as refusal:
                link.answer(call_id, Refused.of(refusal))
            except Exception:
                link.close()
                raise

        self.context.background.start(answer())

    async def _move(self, request: messages.MoveCases) -> messages.Moved:
        context = self.context
        async with self._moving:
            chosen = await context.database.read(
                cases_to_move, context.engine_id, request.tenant_id, request.limit
            )
            with self.cases.holding(chosen) as leaving, context.cases_leaving():
                if not leaving or request.target == context.engine_id:
                    return messages.Moved(0)
                await context.committer.barrier()
                self.outbox.release(leaving)
                for address in leaving:
                    self.cache.drop(address.local_id)
                await context.committer.barrier()
                if context.committer.postponed:
                    self._arrived.set()
                    return messages.Moved(0)
                fence = (context.engine_id, context.claim.epoch)
                try:
                    moved = await context.database.write(
                        move_cases, *fence, request.target, leaving
                    )
                except Exception as error:
                    context.committer.fail(error)
                    await asyncio.Event().wait()  # they stay held until the epoch has ended
                self._arrived.set()
                return messages.Moved(len(leaving) if moved else 0)

    async def _send_heartbeats(self) -> None:
        while True:
            since, worked = monotonic(), thread_time()
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            busy = (thread_time() - worked) / (monotonic() - since)
            for router in self.context.routers:
                router.tell(messages.Load(self.context.engine_id, busy))
            await self._send_heartbeat()

    async def _send_heartbeat(self) -> None:
        context, started = self.context, monotonic()
        report: dict[str, Any] = {"open_cases": self.recorder.open_cases}
        report["disk_full"] = context.committer.is_disk_full()
        context.committer.try_postponed()
        if self._metrics.report_is_due():
            backlog = Counter(self.cases.commands.lengths()) + Counter(self.outbox.backlog())
            report["figures"] = self._metrics.report(dict(backlog), self.outbox.failing())
        fence = (context.engine_id, context.claim.epoch)
        async with asyncio.timeout(_SILENCE_SECONDS):
            try:
                arrivals = await context.database.write_statement(
                    record_engine_heartbeat, *fence, self._metrics.take_served(), report
                )
            except DiskFull:  # then no successor can claim the engine either
                arrivals = await context.database.read(check_epoch, *fence)
        context.lease_until = started + ENGINE_LEASE_MS / 1000
        if arrivals != self._arrivals:
            self._arrivals = arrivals
            self._arrived.set()

    async def _refresh_tenants(self) -> None:
        while True:
            await self.context.tenants.refresh()
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _rescan(self) -> None:
        """Rereads alarms, outbox and case count, at the start and whenever cases have moved."""
        while True:
            self._arrived.clear()
            self._alarms.set(0)
            for hook in self.arrival_hooks:
                hook()
            await self.outbox.find_backlog()
            read = self.context.database.read
            self.recorder.open_cases = await read(count_open_cases, self.context.engine_id)
            await self._alarms.report_deadlocks()
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await self._arrived.wait()
            await self.outbox.inherit_failures()
