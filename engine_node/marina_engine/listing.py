"""An engine's share of a tenant's lists. The database gives it, so all of it is committed."""

import asyncio
from contextlib import closing

from marina.core.commands import ReadItems
from marina.core.items import ENGINE
from marina.core.kernel import apply
from marina.core.step_context import StepContext
from marina.core.views import Items
from marina.protocol.messages import ListCases, ListItems, OpenCase, Page
from marina.runtime.background import now_ms
from marina.runtime.memory import Hold
from marina.store.cases import list_open_cases, read_open_cases
from marina_engine.context import EpochContext
from marina_engine.loading import open_stored

_CASES_PER_PAGE = 2000
_SNAPSHOTS_PER_PAGE = 200
_PAGE_BYTES = 4 * 1024 * 1024


async def list_cases(context: EpochContext, request: ListCases) -> Page:
    scope = (context.engine_id, request.tenant_id, request.specification_id, request.after)
    rows = await context.database.read(list_open_cases, scope, _CASES_PER_PAGE)
    after = rows[-1][0] if len(rows) == _CASES_PER_PAGE else 0
    return Page([OpenCase(*row) for row in rows], after)


async def list_items(context: EpochContext, request: ListItems) -> Page:
    with closing(Hold(context.shares.steps[request.tenant_id])) as hold:
        return await _items_page(context, request, hold)


async def _items_page(context: EpochContext, request: ListItems, hold: Hold) -> Page:
    scope = (context.engine_id, request.tenant_id, request.specification_id, request.after)
    page, more = await hold.read(
        lambda: context.database.read(read_open_cases, scope, _SNAPSHOTS_PER_PAGE, _PAGE_BYTES),
        lambda read: sum(len(part) for stored in read[0] for part in stored.parts.values()),
    )
    found = []
    for position, stored in enumerate(page, 1):
        if stored.is_set_aside:
            continue
        if case := await open_stored(context, request.tenant_id, stored):
            specification_id = stored.place.specification_id
            specification = await context.models.get(request.tenant_id, specification_id)
            reply = apply(specification, case, ReadItems(), ENGINE, StepContext(now_ms())).reply
            assert isinstance(reply, Items)
            items = [item for item in reply.items if request.task in ("", item.task)]
            state = case.state.value
            found.append(OpenCase(stored.number, specification_id, state, case.started_at, items))
        if position % 50 == 0:
            await asyncio.sleep(0)
    return Page(found, page[-1].number if more else 0)
