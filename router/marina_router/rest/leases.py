"""Routes for workers."""

import asyncio
from datetime import datetime
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from marina.core.refusals import Cause, Refusal
from marina.web.json_encoding import moment
from marina.web.problems import pointing_into
from marina_router.rest.batches import Results, each
from marina_router.rest.calls import Call
from marina_router.rest.fields import (
    MOST_IN_BATCH,
    WHOLE,
    Body,
    Label,
    Name,
    Text,
    VersionMember,
    Wait,
    version_in,
)
from marina_router.rest.items import Output
from marina_router.rest.resources import CaseDataRenderer, Item
from marina_router.rest.routing import concerns_work_under_way, routes
from marina_router.services import leases, search
from marina_router.services.leases import Leased
from marina_router.services.suggestions import about_unknown_tasks

api = routes("Workers")

_DAY_SECONDS = 86_400


class Term(Body):
    lease_seconds: Annotated[float, Field(ge=0.1, le=7 * _DAY_SECONDS)] = 60
    """From now. After that the item is free again, and a result is refused."""


class Poll(Term):
    tasks: Annotated[list[Name], Field(min_length=1, max_length=100, examples=[["Check"]])]
    specification: Text = ""
    """Its `id` or `uri`. Tasks of any specification, by default."""
    version: VersionMember = ""
    limit: Annotated[int, Field(ge=1, le=MOST_IN_BATCH), WHOLE] = 1
    wait_seconds: Wait = 0
    """Hold the reply until there is work, for this long at most."""
    worker: Label | None = None
    """Goes into history, in place of the API key's name."""


class Failure(Body):
    reason: Annotated[Text, Field(min_length=1)]
    retries: Annotated[int, Field(ge=0, le=1_000_000), WHOLE] = 3
    """Once the item has failed more often than this, it becomes an incident."""
    backoff_seconds: Annotated[float, Field(ge=0, le=_DAY_SECONDS)] = 1
    """Before the first retry. It doubles with each failure, up to a day."""


class OfLease(Body):
    id: Text


class Completion(Output, OfLease):
    pass


class Completions(Body):
    leases: Annotated[list[Completion], Field(max_length=MOST_IN_BATCH)]


class FailureOfLease(Failure, OfLease):
    pass


class Failures(Body):
    leases: Annotated[list[FailureOfLease], Field(max_length=MOST_IN_BATCH)]


class LeaseIds(Body):
    ids: Annotated[list[Text], Field(max_length=MOST_IN_BATCH)]


class Extensions(Term, LeaseIds):
    pass


class Lease(TypedDict):
    id: str
    expires_at: datetime
    item: Item


class Leases(TypedDict):
    items: list[Lease]
    warnings: NotRequired[Annotated[list[str], Field(description="Names that fit nothing.")]]


async def _item(call: Call, leased: Leased) -> Item:
    renderer = await CaseDataRenderer.of(call.tenant, leased.specification_id)
    return await renderer.item(leased.lease.number, leased.item)


async def _lease(call: Call, leased: Leased) -> Lease:
    expires_at = moment(leased.item.held_until)
    return {"id": leased.lease.id, "expires_at": expires_at, "item": await _item(call, leased)}


@api.post("/leases")
async def lease_items(call: Call, body: Poll) -> Leases:
    """Start free items of these tasks, for a limited time. There may be none."""
    tenant = call.tenant
    poll = leases.Poll(
        worker=body.worker or call.key.name,
        tasks=body.tasks,
        most=body.limit,
        lease_ms=int(body.lease_seconds * 1000),
        wait_seconds=body.wait_seconds,
    )
    name = body.specification
    version = version_in(tenant, name, body.version)
    poll.specifications = await search.specification_filter(tenant, name, version)
    gone = asyncio.create_task(call.until_disconnected())
    taken: list[Leased] = []

    async def give_back() -> None:
        await each(call, taken, lambda _, one: _release(call, one.lease.id))

    async def check_caller() -> None:
        await call.authenticate()
        if gone.done():
            await give_back()
            raise Refusal(Cause.UNAVAILABLE, "The caller has gone.")

    try:
        with call.waiting():
            taken = await leases.take(tenant, poll, check_caller)
        if gone.done():
            await check_caller()
    finally:
        gone.cancel()
    call.superseded = give_back
    if taken:
        try:
            return {"items": [await _lease(call, leased) for leased in taken]}
        except Refusal:  # or they would stay leased to nobody
            await give_back()
            raise
    warnings = await about_unknown_tasks(tenant, poll.tasks, poll.specifications)
    return {"items": [], "warnings": warnings} if warnings else {"items": []}


async def _complete(call: Call, lease_id: str, output: Output) -> Leased:
    lease = leases.Lease.named(lease_id)
    with pointing_into("data"):
        return await leases.complete(call.tenant, call.key.name, lease, output.data)


async def _fail(call: Call, lease_id: str, failure: Failure) -> Leased:
    how = (failure.reason, failure.retries, int(failure.backoff_seconds * 1000))
    lease = leases.Lease.named(lease_id)
    return await leases.fail(call.tenant, call.key.name, lease, *how)


async def _extend(call: Call, lease_id: str, term: Term, position: int = 0) -> Leased:
    lease, lease_ms = leases.Lease.named(lease_id), int(term.lease_seconds * 1000)
    once = call.once(position)
    return await leases.extend(call.tenant, call.key.name, lease, lease_ms, once)


async def _release(call: Call, lease_id: str) -> Leased:
    lease = leases.Lease.named(lease_id)
    return await leases.release(call.tenant, call.key.name, lease)


@api.post("/leases/batch/complete")
@concerns_work_under_way
async def complete_leases(call: Call, body: Completions) -> Results:
    return await each(call, body.leases, lambda _, one: _complete(call, one.id, one))


@api.post("/leases/batch/fail")
@concerns_work_under_way
async def fail_leases(call: Call, body: Failures) -> Results:
    return await each(call, body.leases, lambda _, one: _fail(call, one.id, one))


@api.post("/leases/batch/extend")
@concerns_work_under_way
async def extend_leases(call: Call, body: Extensions) -> Results:
    return await each(call, body.ids, lambda position, one: _extend(call, one, body, position))


@api.post("/leases/batch/release")
@concerns_work_under_way
async def release_leases(call: Call, body: LeaseIds) -> Results:
    return await each(call, body.ids, lambda _, one: _release(call, one))


@api.post("/leases/{lease_id}/complete")
@concerns_work_under_way
async def complete_lease(call: Call, lease_id: str, body: Output | None = None) -> Item:
    """Sending the same result again is harmless, and succeeds, with or without a key.

    While the item, its case or its tenant is suspended, the result is kept for the resume.
    """
    return await _item(call, await _complete(call, lease_id, body or Output()))


@api.post("/leases/{lease_id}/fail")
@concerns_work_under_way
async def fail_lease(call: Call, lease_id: str, body: Failure) -> Item:
    """The item is free again after a pause, or becomes an incident."""
    return await _item(call, await _fail(call, lease_id, body))


@api.post("/leases/{lease_id}/extend")
@concerns_work_under_way
async def extend_lease(call: Call, lease_id: str, body: Term | None = None) -> Lease:
    return await _lease(call, await _extend(call, lease_id, body or Term()))


@api.post("/leases/{lease_id}/release")
@concerns_work_under_way
async def release_lease(call: Call, lease_id: str) -> Item:
    """Give the item back at once. That is no failure."""
    return await _item(call, await _release(call, lease_id))
