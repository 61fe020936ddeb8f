"""Lists of a tenant's open cases: fan out to every engine, merge, and filter."""

import asyncio
from functools import partial
from heapq import merge
from sys import getsizeof

from msgspec.structs import replace

from marina.core.refusals import Cause, Refusal
from marina.protocol.messages import AnyMessage, ListCases, ListItems, OpenCase, Page
from marina.runtime.retry import with_retries
from marina.store.fleet import list_engines, read_placement
from marina_router.routing.memory import reply_hold
from marina_router.routing.router import Tenant

MOST_CASES = 1_000_000
MOST_CASES_WITH_ITEMS = 200_000
MOST_BYTES = 128 * 1024 * 1024  # a list is held whole, in memory that all tenants share


async def open_cases(tenant: Tenant, specification_id: int = 0) -> list[OpenCase]:
    """List open cases by number, without items. A delayed launch is `scheduled`."""
    request = ListCases(tenant.id, specification_id)
    return await _listed(tenant, request, MOST_CASES)


async def live_items(tenant: Tenant, specification_id: int = 0, task: str = "") -> list[OpenCase]:
    request = ListItems(tenant.id, specification_id, task=task)
    return await _listed(tenant, request, MOST_CASES_WITH_ITEMS)


async def _listed(tenant: Tenant, request: ListCases | ListItems, most: int) -> list[OpenCase]:
    hold = reply_hold(tenant.traffic.shares)
    before = hold.size

    async def attempt() -> list[OpenCase]:
        hold.resize(before)
        return await _gather(tenant, request, most)

    return await with_retries(attempt)


def check_list_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(
            Cause.LIMIT,
            f"This list would hold more than {MOST_BYTES >> 20} MB. Ask for fewer cases at a time,"
            " or page through the JSON API.",
        )


async def _gather(tenant: Tenant, request: ListCases | ListItems, most: int) -> list[OpenCase]:
    """Ask every engine and merge. Refuses if a case moved meanwhile: it could be missed."""
    placement, engines = await tenant.router.read(lambda c: (read_placement(c), list_engines(c)))
    # An engine that has never had an epoch has no cases.
    holders = [engine.id for engine in engines if engine.epoch]
    for engine_id in holders:
        tenant.router.engines.link_to(
            engine_id
        )  # or each repeat would set the others to work in vain
    total = size = 0
    hold = reply_hold(tenant.traffic.shares)

    async def ask(engine_id: int, asked: ListCases | ListItems) -> AnyMessage:
        async with tenant.traffic.lists:
            return await tenant.router.engines.call(engine_id, asked)

    async def share(engine_id: int) -> list[OpenCase]:
        nonlocal total, size
        found: list[OpenCase] = []
        asked = request
        while True:
            page = await hold.read(partial(ask, engine_id, asked))
            assert isinstance(page, Page)
            found += page.cases
            total += len(page.cases)
            items = (item for case in page.cases for item in case.items)
            size += sum(getsizeof(text) for one in items for text in (one.data, one.draft) if text)
            check_list_size(size)
            if total > most:
                raise Refusal(
                    Cause.LIMIT,
                    f"This list would cover more than {most} cases. Ask for one specification"
                    " or case, or page through the JSON API.",
                )
            if not page.after:
                return found
            asked = replace(request, after=page.after)

    asking = [asyncio.create_task(share(engine_id)) for engine_id in holders]
    try:
        shares = await asyncio.gather(*asking)
    finally:
        for task in asking:
            task.cancel()
    if await tenant.router.read(read_placement) != placement:
        raise Refusal(Cause.UNAVAILABLE, "Cases are moving between engines. Try again.")
    return list(merge(*shares, key=lambda case: case.number))
