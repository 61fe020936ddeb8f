"""Keeps the search index and the totals of reports up to date, apart from the commits.

A commit only notes its case in memory, and adds to its tally. Twice a second, the noted cases are
read back and indexed, and their tallies are written. An open case waits one turn more, so that a
short one is indexed only once, when it has ended. A case without a tally has its steps read back.
Tenants with few such cases share their queries, which would otherwise cost more than the cases.
What a crash loses, a sweep finds: an entry holds the sequence at which its case was indexed.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable
from time import monotonic

from sqlalchemy import Connection

from marina.core.history import HistoryEvent
from marina.core.kernel import DamagedCase
from marina.core.kernel.snapshot import RootData, root_data
from marina.core.refusals import Refusal
from marina.core.report_facts import CaseTimes, Tally
from marina.runtime.background import now_ms, wait_for_event
from marina.runtime.memory import Hold
from marina.store import search_index
from marina.store.report_index import CaseKey, count_steps, write_tallies
from marina.store.search_index import Entry, Unindexed, entry_of
from marina_engine.cache import LiveCase
from marina_engine.context import EpochContext

_PAUSE_SECONDS = 0.5
_NEW_TENANT_SECONDS = 2
_SWEEP_SECONDS = 600
_MARGIN_MS = 600_000  # for clocks that differ, and commits that were under way
_CASES_AT_ONCE = 250  # with heads of 8 KB at most, so within a tenant's share
_TERMS_AT_ONCE = 5000  # a write holds up SQLite's commits
_FACTS_IN_MEMORY = 20_000  # of one tenant, while its index lags
_SWEPT_AT_ONCE = 5000
_FEW_CASES, _FEW_FACTS, _TENANTS_AT_ONCE = 8, 500, 32  # for a shared batch
_TURN_SECONDS = 0.002
log = logging.getLogger(__name__)

Changed = dict[int, Tally | None]  # by case number


class Indexer:
    def __init__(self, context: EpochContext) -> None:
        self._context = context
        self._changed: defaultdict[int, Changed] = defaultdict(dict)  # by tenant
        self._just_changed: defaultdict[int, Changed] = defaultdict(dict)  # and still open
        self._new_facts: Counter[int] = Counter()  # by tenant, since its last turn
        self._arrived = asyncio.Event()
        self._sweeping = asyncio.Lock()  # tenants take turns, a batch at a time
        self._sharing = asyncio.Lock()  # no tenant's share bounds the memory of a shared batch

    def committed(self, live: LiveCase, history: list[HistoryEvent], sequence: int) -> None:
        """Notes a step that has these events and ends at this sequence."""
        case, tenant_id, number = live.case, live.tenant_id, live.number
        if self._new_facts[tenant_id] > _FACTS_IN_MEMORY:
            live.tally = None
        elif tally := live.tally:
            times = CaseTimes(number, live.specification_id, case.started_at, case.due_at)
            self._new_facts[tenant_id] += tally.count(times, history, sequence)
        if case.ended_at:
            self._just_changed[tenant_id].pop(number, None)
            self._changed[tenant_id][number] = live.tally
        else:
            self._just_changed[tenant_id][number] = live.tally

    def cases_arrived(self) -> None:
        self._arrived.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (self._follow_commits(), self._catch_up(), self._build_missing()):
                tasks.create_task(work)

    async def _follow_commits(self) -> None:
        working: dict[int, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                working = {id: task for id, task in working.items() if not task.done()}
                few: list[tuple[int, Changed]] = []
                for tenant_id in self._changed.keys() - working.keys():
                    changed, just_changed = (
                        self._changed.pop(tenant_id),
                        self._just_changed[tenant_id],
                    )
                    changed |= {one: just_changed.pop(one) for one in changed.keys() & just_changed}
                    facts = self._new_facts.pop(tenant_id, 0)
                    if len(changed) <= _FEW_CASES and facts <= _FEW_FACTS:
                        few.append((tenant_id, changed))
                    else:
                        work = self._index_changed(tenant_id, changed)
                        working[tenant_id] = tasks.create_task(work)
                for start in range(0, len(few), _TENANTS_AT_ONCE):
                    group = dict(few[start : start + _TENANTS_AT_ONCE])
                    shared = tasks.create_task(self._index_together(group))
                    for tenant_id, changed in group.items():
                        work = self._index_rest(shared, tenant_id, changed)
                        working[tenant_id] = tasks.create_task(work)
                while self._just_changed:
                    tenant_id, changed = self._just_changed.popitem()
                    if changed:
                        self._changed[tenant_id] |= changed

    async def _index_together(self, group: dict[int, Changed]) -> set[CaseKey]:
        """Indexes and counts what is quick of several tenants' cases, and returns those cases."""
        done: set[CaseKey] = set()

        async def index() -> None:
            database, read = self._context.database, search_index.read_unindexed_of_tenants
            keys = [(id, number) for id, changed in group.items() for number in changed]
            tallies = {id: [one.take() for one in own.values() if one] for id, own in group.items()}
            entries: dict[CaseKey, Entry] = {}
            left, terms, turn = set(), 0, monotonic()
            for tenant_id, case in await database.read(read, keys):
                spec = self._context.models.cached(tenant_id, case.specification_id)
                data = _root_in_head(case)
                if not (spec and data) or terms >= _TERMS_AT_ONCE:
                    left.add((tenant_id, case.number))
                    continue
                entry = entry_of(spec, data, case.sequence, case.digest)
                entries[tenant_id, case.number] = entry
                terms += len(entry.terms or ())
                turn = await _yield_after(turn)
            done.update(await database.write(_write, entries, tallies) - left)

        if len(group) > 1:
            async with self._sharing:
                await _succeeds(index())
        return done

    async def _index_rest(
        self, shared: Awaitable[set[CaseKey]], tenant_id: int, changed: Changed
    ) -> None:
        """Does what a shared batch has left, where it holds up no other tenant."""
        done = await shared
        rest = {number: one for number, one in changed.items() if (tenant_id, number) not in done}
        await self._index_changed(tenant_id, rest)

    async def _index_changed(self, tenant_id: int, changed: Changed) -> None:
        numbers = sorted(changed)
        for start in range(0, len(numbers), _CASES_AT_ONCE):
            some = numbers[start : start + _CASES_AT_ONCE]
            tallies = [tally.take() for one in some if (tally := changed[one])]
            if not await _succeeds(self._index(tenant_id, some, tallies)):
                return self._changed[tenant_id].update(dict.fromkeys(numbers[start:]))

    async def _catch_up(self) -> None:
        while True:
            await wait_for_event(self._arrived, _SWEEP_SECONDS)
            engine_id = self._context.engine_id if self._arrived.is_set() else None
            self._arrived.clear()
            if not await _succeeds(self._sweep_all(engine_id)):
                self._arrived.set()
            await asyncio.sleep(_NEW_TENANT_SECONDS)

    async def _sweep_all(self, engine_id: int | None) -> None:
        for tenant_id, mark in (await self._context.database.read(search_index.read_marks)).items():
            await self._sweep(tenant_id, engine_id, mark)

    async def _build_missing(self) -> None:
        """Builds the index of each tenant that has none: after an upgrade, restore or import."""
        building: dict[int, asyncio.Task[bool]] = {}

        async def start_builds() -> None:
            for tenant_id in await self._context.database.read(search_index.unbuilt_tenants):
                if tenant_id not in building:
                    build = self._sweep(tenant_id, self._context.engine_id, None)
                    building[tenant_id] = tasks.create_task(_succeeds(build))

        async with asyncio.TaskGroup() as tasks:
            while True:
                building = {id: task for id, task in building.items() if not task.done()}
                await _succeeds(start_builds())
                await asyncio.sleep(_NEW_TENANT_SECONDS)

    async def _sweep(self, tenant_id: int, engine_id: int | None, mark: int | None) -> None:
        database, reached = self._context.database, now_ms() - _MARGIN_MS
        for sweep in search_index.sweeps(tenant_id, engine_id, mark):
            after: search_index.Key = ()
            while True:
                numbers, after = await database.read(
                    search_index.lagging_cases, sweep, after, _SWEPT_AT_ONCE
                )
                for start in range(0, len(numbers), _CASES_AT_ONCE):
                    async with self._sweeping:
                        await self._index(tenant_id, numbers[start : start + _CASES_AT_ONCE], [])
                if not after:
                    break
                if mark is None and numbers:
                    log.info("tenant %s is indexed down to case %s", tenant_id, *after)
        if mark is None or reached > mark + _MARGIN_MS:
            await database.write_statement(search_index.set_mark, tenant_id, reached)

    async def _index(self, tenant_id: int, numbers: list[int], tallies: list[Tally]) -> None:
        entries = await self._entries(tenant_id, numbers)
        if entries or tallies:
            done = await self._context.database.write(_write, entries, {tenant_id: tallies})
            numbers = [one for one in numbers if (tenant_id, one) not in done]
        await self._count_stored_steps(tenant_id, numbers)

    async def _entries(self, tenant_id: int, numbers: list[int]) -> dict[CaseKey, Entry]:
        """Finds these cases' terms. If they are many, it writes most and returns the rest."""
        context, read = self._context, search_index.read_unindexed
        hold = Hold(context.shares.indexing[tenant_id])
        try:
            found = await hold.read(lambda: context.database.read(read, tenant_id, numbers))
            entries, terms, turn = {}, 0, monotonic()
            for case in found:
                if entry := await self._entry(tenant_id, case, hold):
                    entries[tenant_id, case.number] = entry
                    terms += len(entry.terms or ())
                if terms >= _TERMS_AT_ONCE:
                    await context.database.write(search_index.write_entries, entries)
                    entries, terms = {}, 0
                turn = await _yield_after(turn)
            return entries
        finally:
            hold.close()

    async def _count_stored_steps(self, tenant_id: int, numbers: list[int]) -> None:
        database = self._context.database
        while numbers:
            tallies, rest = await database.read(count_steps, tenant_id, numbers)
            if not tallies:
                return
            done = await database.write(write_tallies, {tenant_id: tallies})
            # A case that is locked, or that another engine counts, is left to a sweep.
            numbers = rest if done else rest[1:]

    async def _entry(self, tenant_id: int, case: Unindexed, batch: Hold) -> Entry | None:
        if not (data := _root_in_head(case)):
            return await self._large_entry(tenant_id, case, batch)
        spec = await self._context.models.get(tenant_id, case.specification_id)
        return entry_of(spec, data, case.sequence, case.digest)

    async def _large_entry(self, tenant_id: int, case: Unindexed, batch: Hold) -> Entry | None:
        context, hold = self._context, Hold(batch.share, batch)
        query = (search_index.read_root_parts, tenant_id, case.number, _large_parts)
        try:
            if not (found := await hold.read(lambda: context.database.snapshot(*query))):
                return None
            specification_id, sequence, parts = found
            spec = await context.models.get(tenant_id, specification_id)
            return await asyncio.to_thread(entry_of, spec, _decoded(parts), sequence, case.digest)
        finally:
            hold.close()


def _write(
    connection: Connection, entries: dict[CaseKey, Entry], tallies: dict[int, list[Tally]]
) -> set[CaseKey]:
    search_index.write_entries(connection, entries)
    return write_tallies(connection, tallies)


async def _yield_after(turn: float) -> float:
    """Lets other work run if the turn that began then is over. Returns when the present began."""
    if monotonic() - turn <= _TURN_SECONDS:
        return turn
    await asyncio.sleep(0)
    return monotonic()


def _root_in_head(case: Unindexed) -> RootData | None:
    """Returns None for a large case."""
    return None if not case.head or (data := _decoded({0: case.head})).lacking else data


def _decoded(parts: dict[int, bytes]) -> RootData:
    try:
        return root_data(parts)
    except DamagedCase:  # it is reported when it is next used
        return RootData("", "")


def _large_parts(head: bytes) -> list[int]:
    return _decoded({0: head}).lacking


async def _succeeds(work: Awaitable[None]) -> bool:
    """Does work that can be tried again. No fault of the index may stop the engine."""
    try:
        await work
    except Refusal as refusal:
        log.debug("indexing waits: %s", refusal)
    except Exception:
        log.exception("indexing failed")
    else:
        return True
    return False
