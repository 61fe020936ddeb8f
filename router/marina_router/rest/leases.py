"""Handlers for workers."""

import asyncio
from time import monotonic

from marina.core.refusals import Cause, Refusal
from marina.core.times import as_datetime
from marina.schemas.errors import Results
from marina.schemas.items import Item
from marina.schemas.leases import (
    Completion,
    Completions,
    Extension,
    Extensions,
    Failure,
    Failures,
    Lease,
    LeaseCompletion,
    LeaseError,
    LeaseFailure,
    Leases,
    OfLease,
    OfLeases,
    Poll,
    Polled,
    ThrownError,
    ThrownErrors,
)
from marina.web.problems import pointing_into
from marina_router.rest.batches import each
from marina_router.rest.calls import Call
from marina_router.rest.items import four_eyes_of
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import version_in_body
from marina_router.routing.router import Tenant
from marina_router.services import leases, search
from marina_router.services.leases import Leased
from marina_router.services.representations.cases import CaseDataRenderer
from marina_router.services.suggestions import about_unknown_tasks
from marina_router.services.topics import topic_of

api = Routes("Workers")


async def _item(call: Call, leased: Leased) -> Item:
    renderer = await CaseDataRenderer.of(call.tenant, leased.specification_id)
    return await renderer.item(leased.lease.number, leased.item)


async def _lease(call: Call, leased: Leased) -> Lease:
    spec, item = await call.tenant.model(leased.specification_id), leased.item
    topic = topic_of(spec, spec.task(item.net, item.task))
    return Lease(
        leased.lease.id,
        as_datetime(item.held_until),
        await _item(call, leased),
        topic,
        leased.trace,
    )


@api.serves(Leases.poll)
async def lease_items(call: Call, asked: Poll) -> Polled:
    poll = leases.Poll(
        worker=asked.worker or call.key.name,
        tasks=asked.tasks,
        most=asked.limit,
        lease_ms=int(asked.lease_seconds * 1000),
        wait_seconds=asked.wait_seconds,
        four_eyes=four_eyes_of(asked),
    )
    version = version_in_body(call, asked.specification, asked.version)
    gone = asyncio.create_task(call.until_disconnected())
    taken: list[Leased] = []

    async def give_back() -> None:
        await each(call, taken, lambda _, one: _release(call, one.lease.id))

    async def check_caller() -> Tenant:
        await call.authenticate()
        if gone.done():
            await give_back()
            raise Refusal(Cause.UNAVAILABLE, "The caller has gone.")
        return call.tenant

    async def take() -> list[Leased]:
        until, name = monotonic() + asked.wait_seconds, asked.specification
        while True:
            tenant = call.tenant
            poll.specifications = await search.specification_filter(tenant, name, version)
            if (leased := await leases.take(tenant, poll, check_caller)) is not None:
                return leased
            poll.wait_seconds = max(until - monotonic(), 0)

    try:
        with call.waiting():
            taken = await take()
        if gone.done():
            await check_caller()
    finally:
        gone.cancel()
    call.superseded = give_back
    if not taken:
        return Polled([], await about_unknown_tasks(call.tenant, poll.tasks, poll.specifications))
    try:
        return Polled([await _lease(call, leased) for leased in taken])
    except Refusal:  # or they would stay leased to nobody
        await give_back()
        raise


async def _complete(call: Call, lease: str, done: Completion | LeaseCompletion) -> Leased:
    named = leases.Lease.named(lease)
    with pointing_into("data"):
        return await leases.complete(
            call.tenant, call.key.name, named, done.data, four_eyes_of(done)
        )


async def _fail(call: Call, lease: str, failure: Failure | LeaseFailure) -> Leased:
    how = (failure.reason, failure.retries, int(failure.backoff_seconds * 1000))
    return await leases.fail(call.tenant, call.key.name, leases.Lease.named(lease), *how)


async def _throw(call: Call, lease: str, thrown: LeaseError | ThrownError) -> Leased:
    named = leases.Lease.named(lease)
    how = (thrown.error, thrown.message, four_eyes_of(thrown))
    return await leases.throw(call.tenant, call.key.name, named, *how)


async def _extend(call: Call, lease: str, seconds: float, position: int = 0) -> Leased:
    named, once = leases.Lease.named(lease), call.once(position)
    return await leases.extend(call.tenant, call.key.name, named, int(seconds * 1000), once)


async def _release(call: Call, lease: str) -> Leased:
    return await leases.release(call.tenant, call.key.name, leases.Lease.named(lease))


@api.serves(Leases.complete, even_suspended=True)
async def complete_lease(call: Call, asked: LeaseCompletion) -> Item:
    return await _item(call, await _complete(call, asked.lease, asked))


@api.serves(Leases.fail, even_suspended=True)
async def fail_lease(call: Call, asked: LeaseFailure) -> Item:
    return await _item(call, await _fail(call, asked.lease, asked))


@api.serves(Leases.throw, even_suspended=True)
async def throw_with_lease(call: Call, asked: LeaseError) -> Item:
    return await _item(call, await _throw(call, asked.lease, asked))


@api.serves(Leases.extend, even_suspended=True)
async def extend_lease(call: Call, asked: Extension) -> Lease:
    return await _lease(call, await _extend(call, asked.lease, asked.lease_seconds))


@api.serves(Leases.release, even_suspended=True)
async def release_lease(call: Call, asked: OfLease) -> Item:
    return await _item(call, await _release(call, asked.lease))


@api.serves(Leases.complete_batch, even_suspended=True)
async def complete_leases(call: Call, asked: Completions) -> Results:
    return await each(call, asked.leases, lambda _, one: _complete(call, one.id, one))


@api.serves(Leases.fail_batch, even_suspended=True)
async def fail_leases(call: Call, asked: Failures) -> Results:
    return await each(call, asked.leases, lambda _, one: _fail(call, one.id, one))


@api.serves(Leases.throw_many, even_suspended=True)
async def throw_with_leases(call: Call, asked: ThrownErrors) -> Results:
    return await each(call, asked.leases, lambda _, one: _throw(call, one.id, one))


@api.serves(Leases.extend_many, even_suspended=True)
async def extend_leases(call: Call, asked: Extensions) -> Results:
    seconds = asked.lease_seconds
    return await each(call, asked.leases, lambda at, one: _extend(call, one, seconds, at))


@api.serves(Leases.release_many, even_suspended=True)
async def release_leases(call: Call, asked: OfLeases) -> Results:
    return await each(call, asked.leases, lambda _, one: _release(call, one))
