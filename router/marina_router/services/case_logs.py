"""Reads the logs of cases within their tenant's share of memory.

Short histories are read a few at a time. A long one is read page by page, and only an outline of
each document in it is kept. Its data, if wanted, follows in a second pass.
"""

import asyncio
import re
from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from marina.core.history import HistoryEvent
from marina.core.refusals import Cause, Refusal
from marina.runtime.memory import MB, Hold, size_of
from marina.store.process_logs import CaseSelection, read_logged_cases
from marina.store.steps import read_history_page
from marina.store.texts import map_texts
from marina_router.routing.memory import PAGE_BYTES, reply_hold
from marina_router.routing.router import Tenant
from marina_router.services.case_changes import models_of
from marina_router.services.people import organisation_of
from marina_router.services.process_log import CaseLog, Entry

MOST_BYTES = 24 * MB  # of one case's events; its log takes about ten times as much
_CASES_PER_READ = 50
_STEPS_PER_READ = 1000
_LONG_HISTORY = 500
_ROOT = re.compile(r"<([^\s/>?!]+)")


async def case_logs(
    tenant: Tenant,
    choices: Sequence[CaseSelection],
    with_data: bool = False,
    data_later: bool = False,
) -> AsyncIterator[CaseLog]:
    """Yield the process log of each chosen case.

    With `data_later`, a long history's data is left to `entries_with_data`.
    """
    organisation = await organisation_of(tenant)
    hold = reply_hold(tenant.traffic.shares)
    before = hold.size
    for choice in choices:
        after = 0
        while found := await tenant.read_large(read_logged_cases, choice, after, _CASES_PER_READ):
            for case in found:
                fills = with_data
                if case.history_events is None:
                    fills = with_data and not data_later
                    case.history_events = await _long_history(tenant, hold, case.number, fills)
                models = await models_of(tenant, case.specification_id, case.history_events)
                if len(case.history_events) > _LONG_HISTORY:
                    log = await asyncio.to_thread(CaseLog, case, models, organisation)
                    await asyncio.to_thread(log.add_data, case.history_events if fills else [])
                else:
                    log = CaseLog(case, models, organisation)
                    log.add_data(case.history_events if fills else [])
                    await asyncio.sleep(0)
                yield log
            if choice.number:
                break
            after = found[-1].number
            hold.resize(before)


async def entries_with_data(
    tenant: Tenant, log: CaseLog, with_data: bool
) -> AsyncIterator[list[Entry]]:
    """A log's entries, some at a time. Their data is dropped when the next are asked for."""
    done = 0
    if with_data and log.lacking:
        async for page in _pages(tenant, log.case.number):
            await asyncio.to_thread(log.add_data, page)
            end = bisect_right(log.entries, page[-1].sequence, key=lambda entry: entry.sequence)
            yield log.entries[done:end]
            for entry in log.entries[done:end]:
                entry.data.clear()
            done = end
    yield log.entries[done:]


async def _long_history(
    tenant: Tenant, hold: Hold, number: int, with_data: bool
) -> list[HistoryEvent]:
    found: list[HistoryEvent] = []
    size = 0
    async for page in _pages(tenant, number):
        if not with_data:
            page = [replace(one, event=map_texts(one.event, _outline)) for one in page]
        size += (added := size_of(page))
        if size > MOST_BYTES:
            raise Refusal(
                Cause.LIMIT,
                f"The log of case {number} would hold more than {MOST_BYTES // MB} MB."
                " Page through its history in the JSON API.",
            )
        await hold.take(added)
        found += page
    return found


async def _pages(tenant: Tenant, number: int) -> AsyncIterator[list[HistoryEvent]]:
    whole, start = reply_hold(tenant.traffic.shares), 1
    while start:
        place = (tenant.id, number, start, _STEPS_PER_READ, PAGE_BYTES)
        with closing(Hold(whole.share, whole)) as hold:
            page, start = await hold.read(partial(tenant.router.read, read_history_page, *place))
            if page:
                yield page


def _outline(document: str) -> str:
    root = _ROOT.search(document)
    return f"<{root[1]}/>" if root else ""
