"""Workers' leases: a check-out that ends by itself, held under a token that nobody else has."""

import asyncio
import contextlib
import hashlib
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from time import monotonic

import msgspec

from marina.core import commands
from marina.core.commands import AnyCommand, FourEyes, Keep
from marina.core.items import Actor, Item
from marina.core.kernel.four_eyes import UNDER_FOUR_EYES
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina.runtime.background import now_ms
from marina.store.tenants import TenantState
from marina_router.routing.memory import PAGE_BYTES, reply_hold
from marina_router.routing.router import Tenant
from marina_router.services.cases import Answer, IdempotentRequest, run, split_item_id
from marina_router.services.data import Json, with_output
from marina_router.services.long_polls import (
    LOOK_SECONDS,
    Backlog,
    ItemKey,
    LongPolls,
    Specifications,
    long_polls_of,
    wait_for_notice,
)
from marina_router.services.topics import tasks_named

HOLDER_PREFIX = "lease:"
_LEASE_ID = re.compile(r"([0-9a-f]{20})-(.+)", re.DOTALL)
_LOST = (Cause.CONFLICT, Cause.FORBIDDEN, Cause.NOT_FOUND)
_OVERTIME_SECONDS = 5.0  # for trying items that others keep winning
_STALE_SECONDS = 0.02
_FIRST_WAVE = 4  # while the size of the items is not known
_ITEM_BYTES = 200  # without its data
_TOO_LARGE = Cause.RATE  # as `StartItem` refuses an item that passes `most_bytes`
_GUARD_MS = 60_000


@dataclass(slots=True)
class Lease:
    token: str
    number: int
    item: str

    @classmethod
    def named(cls, lease_id: str) -> "Lease":
        if not (parts := _LEASE_ID.fullmatch(lease_id)):
            raise Refusal(Cause.NOT_FOUND, f"There is no lease {lease_id}.")
        return cls(parts[1], *split_item_id(parts[2]))

    @property
    def id(self) -> str:
        return f"{self.token}-{self.number}{self.item}"

    def actor(self, name: str) -> Actor:
        return Actor(name, HOLDER_PREFIX + self.token)


@dataclass(slots=True)
class Leased:
    lease: Lease
    specification_id: int
    item: Item
    trace: str


@dataclass(slots=True, kw_only=True)
class Poll:
    worker: str
    tasks: list[str]
    specifications: Specifications = None
    most: int = 1
    lease_ms: int = 60_000
    wait_seconds: float = 0.0
    four_eyes: FourEyes = FourEyes.REFUSE


async def take(
    tenant: Tenant, poll: Poll, check_caller: Callable[[], Awaitable[Tenant]]
) -> list[Leased] | None:
    """Lease free items to a worker, and wait for some if there are none.

    `check_caller` raises if the caller has gone, or may no longer have work. It returns the tenant
    as it is now. The result is None if a model has been loaded since, which the poll may be for.
    """
    if tenant.record.settings.restored:  # a worker would repeat what it did for the original
        message = "This tenant is a restored copy. Workers get no work until it is released."
        raise Refusal(Cause.UNAVAILABLE, message)
    wanted = await tasks_named(tenant, poll.tasks, poll.specifications)
    polls = await long_polls_of(tenant)
    backlogs = [polls.backlog(task, specifications) for task, specifications in wanted]
    asked_at, waiter = monotonic(), asyncio.Event()
    until = asked_at + poll.wait_seconds
    # Whoever will not wait is told "nothing" only by the database.
    sure_since = 0.0
    try:
        while monotonic() < until + _OVERTIME_SECONDS:
            for backlog in backlogs:
                await backlog.fill(max(sure_since, monotonic() - LOOK_SECONDS))
            now = await check_caller()
            if now is not tenant and now.specifications.keys() - tenant.specifications.keys():
                return None
            if keys := _pick(polls, backlogs, poll.most):
                _leave(backlogs, waiter)
                if leased := await _try_all(polls, tenant, poll, backlogs, keys):
                    return leased
            elif not poll.wait_seconds and not sure_since:
                sure_since = asked_at
            else:
                for backlog in backlogs:
                    backlog.waiters[waiter] = None
                if not await wait_for_notice(tenant.router, waiter, until):
                    break
        return []
    finally:
        _leave(backlogs, waiter)


def _leave(backlogs: list[Backlog], waiter: asyncio.Event) -> None:
    for backlog in backlogs:
        backlog.waiters.pop(waiter, None)
        if backlog.ready:
            backlog.wake_one()


def _pick(polls: LongPolls, backlogs: list[Backlog], most: int) -> list[ItemKey]:
    """Take the next items to try from the backlogs: the oldest cases first."""
    heads = [(key, backlog) for backlog in backlogs for key in islice(backlog.ready, most)]
    heads.sort(key=lambda head: head[0])
    for key, backlog in heads[:most]:
        del backlog.ready[key]
    keys = [key for key, _ in heads[:most]]
    polls.trying.update(keys)
    return keys


async def _try_all(
    polls: LongPolls, tenant: Tenant, poll: Poll, backlogs: list[Backlog], keys: list[ItemKey]
) -> list[Leased]:
    try:
        leased, untried = await _fill_page(tenant, poll, backlogs, keys)
    finally:
        polls.trying.difference_update(keys)
    if untried:
        for backlog in backlogs:
            backlog.begun_at = 0.0
            backlog.wake_one()
    elif len(leased) * 2 < len(keys):  # others are ahead, so the rest is likely gone too
        for backlog in backlogs:
            if backlog.ready and backlog.begun_at < monotonic() - _STALE_SECONDS:
                backlog.begun_at = 0.0
    return leased


async def _fill_page(
    tenant: Tenant, poll: Poll, backlogs: list[Backlog], keys: list[ItemKey]
) -> tuple[list[Leased], list[ItemKey]]:
    """Leases items until their data fills a page, and gives the keys that found no room too.

    Each item of a wave gets an equal part of what is left, and its engine leaves a larger one
    alone. So nothing is leased that the reply cannot hold.
    """
    token, hold = secrets.token_hex(10), reply_hold(tenant.traffic.shares)
    leased: list[Leased] = []
    left, expected = PAGE_BYTES, max(backlog.item_bytes for backlog in backlogs)
    while keys and (left > expected or not leased):
        width = max(1, left // (2 * expected)) if expected else _FIRST_WAVE
        wave, keys = keys[:width], keys[width:]
        most = left // len(wave) if leased or len(wave) > 1 else 0  # a lone item always fits
        # The wait for room comes first, so that it takes nothing from the leases' time.
        await hold.take(reserved := expected * len(wave))
        tried = await asyncio.gather(
            *(_try(tenant, poll, Lease(token, *key), most) for key in wave)
        )
        hold.add(-reserved)
        leased += (started := [one for one in tried if isinstance(one, Leased)])
        sizes = [_ITEM_BYTES + len(one.item.data or "") for one in started]
        left -= sum(sizes)
        if too_large := [key for key, one in zip(wave, tried, strict=True) if one is _TOO_LARGE]:
            keys, expected = too_large + keys, 2 * most
        else:
            expected = max(sizes, default=expected or _ITEM_BYTES)
    for backlog in backlogs:
        backlog.item_bytes = expected
    return leased, keys


async def _try(tenant: Tenant, poll: Poll, lease: Lease, most_bytes: int) -> Leased | Cause | None:
    actor, until = lease.actor(poll.worker), now_ms() + poll.lease_ms
    try:
        start = commands.StartItem(lease.item, until, most_bytes, four_eyes=poll.four_eyes)
        return _leased(lease, await run(tenant, lease.number, actor, start, Items))
    except Refusal as refusal:
        if refusal.cause is _TOO_LARGE:
            return _TOO_LARGE
        # Its input cannot be made, or its result would be refused. As an incident it is seen,
        # and is out of the others' way.
        is_barred = refusal.message.endswith(UNDER_FOUR_EYES)
        if (is_barred or refusal.cause in (Cause.INVALID, Cause.LIMIT)) and now_ms() < until:
            with contextlib.suppress(Refusal):
                failure = commands.FailItem(lease.item, refusal.message)
                await run(tenant, lease.number, actor, failure, Items)
        return None


def _leased(lease: Lease, answer: Answer[Items]) -> Leased:
    item = answer.reply.items[0]
    return Leased(
        Lease(lease.token, lease.number, item.id), answer.specification_id, item, answer.trace
    )


async def extend(
    tenant: Tenant, name: str, lease: Lease, lease_ms: int, once: IdempotentRequest | None
) -> Leased:
    command = commands.ExtendLease(lease.item, now_ms() + lease_ms)
    return await _as_holder(tenant, name, lease, command, once)


async def complete(
    tenant: Tenant, name: str, lease: Lease, data: Json, four_eyes: FourEyes
) -> Leased:
    once = _ending(lease, ("complete", data))
    keep = _keep(tenant)

    def check_in(document: str) -> Awaitable[Leased]:
        command = commands.CompleteItem(
            lease.item, document, merge=True, keep=keep, four_eyes=four_eyes
        )
        return _end(tenant, name, lease, command, once)

    return await with_output(tenant, lease.number, lease.item, data, once, check_in)


async def throw(
    tenant: Tenant, name: str, lease: Lease, error: str, message: str, four_eyes: FourEyes
) -> Leased:
    command = commands.ThrowError(
        lease.item, error, message, _keep(tenant), start=False, four_eyes=four_eyes
    )
    return await _end(tenant, name, lease, command, _ending(lease, ("throw", error, message)))


def _keep(tenant: Tenant) -> Keep:
    return Keep.IF_SUSPENDED if tenant.record.state is TenantState.ACTIVE else Keep.ALWAYS


async def fail(
    tenant: Tenant, name: str, lease: Lease, reason: str, retries: int, backoff_ms: int
) -> Leased:
    command = _while_held(lease, commands.FailItem(lease.item, reason, retries, backoff_ms))
    return await _end(tenant, name, lease, command, _ending(lease, "fail"))


async def release(tenant: Tenant, name: str, lease: Lease) -> Leased:
    command = _while_held(lease, commands.ReleaseItem(lease.item))
    return await _end(tenant, name, lease, command, _ending(lease, "release"))


def _while_held(lease: Lease, command: AnyCommand) -> AnyCommand:
    """Make a command depend on the lease still being held.

    Anyone may fail or release a free item, but not with a lease that is over.
    """
    return commands.Together([commands.ExtendLease(lease.item, now_ms() + _GUARD_MS), command])


def _ending(lease: Lease, how: object) -> IdempotentRequest:
    """The idempotency key for ending a lease, which happens only once."""
    named = msgspec.json.encode((lease.token, lease.item, how))
    return IdempotentRequest(hashlib.blake2b(named, digest_size=12).hexdigest(), repeated=False)


async def _end(
    tenant: Tenant, name: str, lease: Lease, command: AnyCommand, once: IdempotentRequest
) -> Leased:
    try:
        return await _as_holder(tenant, name, lease, command, once)
    except Refusal as refusal:
        if refusal.cause not in _LOST:
            raise
    return await _as_holder(tenant, name, lease, command, IdempotentRequest(once.request_id))


async def _as_holder(
    tenant: Tenant, name: str, lease: Lease, command: AnyCommand, once: IdempotentRequest | None
) -> Leased:
    try:
        answer = await run(tenant, lease.number, lease.actor(name), command, Items, once)
    except Refusal as refusal:
        is_over = refusal.cause in (Cause.FORBIDDEN, Cause.CONFLICT)
        if is_over and not refusal.message.endswith(UNDER_FOUR_EYES):
            why = f"The lease is over. {refusal}"
            raise Refusal(Cause.CONFLICT, why) from None
        raise
    return _leased(lease, answer)
