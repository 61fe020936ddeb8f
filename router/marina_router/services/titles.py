"""The titles of listed work items. Engines make them, and a router keeps them for a while."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from cachetools import TTLCache

from marina.core.caching import cached
from marina.core.commands import ReadTitles
from marina.core.items import ENGINE
from marina.core.refusals import Refusal
from marina.core.views import Titles
from marina.store.queues import QueueRow
from marina.store.search import Position
from marina_router.routing.router import Tenant
from marina_router.services.cases import run

_WAIT_SECONDS = 2.0


@cached
def _known(tenant: Tenant) -> TTLCache[tuple[int, int, int], str]:
    """By case, its sequence and the item's serial, so that a change to a case renews its titles."""
    return TTLCache(5000, 600)


async def read_titles(tenant: Tenant, number: int, item_ids: Sequence[str]) -> dict[int, str]:
    """The titles of a case's items by serial, or none while its engine cannot answer."""
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            answer = await run(tenant, number, ENGINE, ReadTitles(list(item_ids)), Titles)
    except (Refusal, TimeoutError):
        return {}
    return answer.reply.titles


async def titles_of(tenant: Tenant, rows: Sequence[QueueRow]) -> dict[Position, str]:
    known, found = _known(tenant), {}
    missing: dict[tuple[int, int], list[str]] = defaultdict(list)
    for row in rows:
        if (title := known.get((row.number, row.sequence, row.serial))) is None:
            missing[row.number, row.sequence].append(f"{row.path}:{row.task}")
        else:
            found[row.number, row.serial] = title
    reads = (read_titles(tenant, number, ids) for (number, _), ids in missing.items())
    for (number, sequence), titles in zip(missing, await asyncio.gather(*reads), strict=True):
        for serial, title in titles.items():
            found[number, serial] = known[number, sequence, serial] = title
    return found
