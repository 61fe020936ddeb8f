"""Requests with many entries, each of which succeeds or is refused by itself."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from marina.core.refusals import Refusal
from marina.schemas.errors import Result, Results
from marina.web.problems import problem_of
from marina_router.rest.calls import TRANSIENT, Call
from marina_router.routing.memory import part_of_request

Entry = TypeVar("Entry")

_AT_ONCE = 200  # so that other callers get a turn within a long batch


async def each(
    call: Call, given: Iterable[Entry], do: Callable[[int, Entry], Awaitable[object]]
) -> Results:
    """Calls `do` with each entry's position and the entry.

    It may give the id of what it made, or a whole result.
    """
    entries = list(given)

    async def result(position: int) -> Result:
        try:
            with part_of_request(call.tenant.traffic.shares):
                done = await do(position, entries[position])
        except Refusal as refusal:
            call.unfinished |= refusal.cause in TRANSIENT
            return Result(False, problem=problem_of(refusal))
        if isinstance(done, Result):
            return done
        return Result(True, done if isinstance(done, str) else None)

    results: list[Result] = []
    for start in range(0, len(entries), _AT_ONCE):
        results += await asyncio.gather(*map(result, range(len(entries))[start : start + _AT_ONCE]))
    failed = sum(not one.ok for one in results)
    if call.claim and not failed:  # the reply has no case data, so it can outlive its cases
        call.claim.cases.clear()
    return Results(results, failed)
