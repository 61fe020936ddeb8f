"""Requests with many entries, each of which succeeds or is refused by itself."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, NotRequired, TypeVar

from pydantic import Field
from typing_extensions import TypedDict

from marina.core.refusals import Refusal
from marina.web.problems import Problem, problem_of
from marina_router.rest.calls import PASSING, Call
from marina_router.routing.memory import part_of_request

Entry = TypeVar("Entry")

_AT_ONCE = 200  # so that other callers get a turn within a long batch


class Result(TypedDict):
    ok: bool
    id: NotRequired[Annotated[str, Field(description="Of the case that was launched.")]]
    problem: NotRequired[Annotated[Problem, Field(description="It points into the entry.")]]


class Results(TypedDict):
    results: Annotated[list[Result], Field(description="In the order of the request.")]
    failed: int


async def each(
    call: Call, entries: Sequence[Entry], do: Callable[[int, Entry], Awaitable[object]]
) -> Results:
    """`do` is given an entry's position too, and gives the id of what it has made, if any."""

    async def result(position: int) -> Result:
        try:
            with part_of_request(call.tenant.traffic.shares):
                done = await do(position, entries[position])
        except Refusal as refusal:
            call.unfinished |= refusal.cause in PASSING
            return {"ok": False, "problem": problem_of(refusal)}
        return {"ok": True, "id": done} if isinstance(done, str) else {"ok": True}

    results: list[Result] = []
    for start in range(0, len(entries), _AT_ONCE):
        results += await asyncio.gather(*map(result, range(len(entries))[start : start + _AT_ONCE]))
    return {"results": results, "failed": sum(not one["ok"] for one in results)}
