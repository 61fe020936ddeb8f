"""Erases ended cases, and lists who has erased which."""

import asyncio
from time import monotonic

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store import erased_cases
from marina.store.erased_cases import Erasure as Erasure
from marina_router.routing.router import Tenant
from marina_router.services.cases import HIGHEST_NUMBER
from marina_router.services.search import PAGE_SIZE, Page, case_row, page_of, position_of

_DELIVERY_SECONDS = 5.0
_POLL_SECONDS = 0.05


async def erase_ended(tenant: Tenant, numbers: list[int], actor: str) -> dict[int, Erasure]:
    """Erases those of these cases that can be. Gives the records, of earlier erasures too."""
    until = monotonic() + _DELIVERY_SECONDS
    # Read first, so that a case that ends meanwhile is not erased without the checks below.
    ended = await tenant.read(erased_cases.ended_among, numbers)
    while (busy := await tenant.read(erased_cases.still_delivering, ended)) and monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
    if ready := [number for number in ended if number not in busy]:
        replies = await tenant.read(erased_cases.shared_replies, ready)
        write = tenant.router.database.write
        await with_retries(
            lambda: write(erased_cases.erase_ended, tenant.id, ready, actor, replies)
        )
    return await tenant.read(erased_cases.find_erasures, numbers)


async def why_not_erased(tenant: Tenant, number: int) -> Refusal:
    row = await case_row(tenant, number)
    if row.ended_at:
        message = f"Marina is still passing on the end of case {number}. Try again later."
    else:
        message = f"Case {number} is {row.state}. To erase it, cancel it first."
    return Refusal(Cause.CONFLICT, message)


async def erase(tenant: Tenant, number: int, actor: str) -> Erasure:
    """Erases a case. One that is erased already gives its record again."""
    if tenant.only_models:  # the record does not say of which model the case was
        await case_row(tenant, number)
    if erasure := (await erase_ended(tenant, [number], actor)).get(number):
        return erasure
    raise await why_not_erased(tenant, number)


async def erasure_of(tenant: Tenant, number: int) -> Erasure | None:
    if not 0 < number <= HIGHEST_NUMBER:
        return None
    return (await tenant.read(erased_cases.find_erasures, [number])).get(number)


async def list_erasures(tenant: Tenant, cursor: str = "", limit: int = PAGE_SIZE) -> Page[Erasure]:
    rows = await tenant.read(erased_cases.list_erasures, position_of(cursor), limit + 1)
    return page_of(rows, limit, lambda row: (row.at, row.case_number))
