"""Commands on one case: the way from a global id to its engine and back."""

import asyncio
import os
import re
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from time import monotonic, time_ns
from typing import Generic, TypeVar

from marina.core.commands import Adopt, AnyCommand, Launch, Read
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.core.views import CaseView, Done, Reply
from marina.protocol.messages import Applied, Apply, KeyNotStored, NeedsRoom, StepKey
from marina.runtime import tracing
from marina.runtime.batched_reads import BatchedReads
from marina.runtime.memory import SMALL
from marina.runtime.retry import with_retries
from marina.schemas.cases import REFERENCE_LENGTH
from marina.store.cases import Place, locate_cases
from marina.store.erased_cases import find_erasures
from marina.store.specifications import launch_refusal
from marina.store.tenants import reserve_case_numbers, skip_taken_numbers
from marina_router.routing.engines import OutcomeUnknown
from marina_router.routing.memory import reply_hold
from marina_router.routing.router import Tenant
from marina_router.services.audit import correcting
from marina_router.services.unique_references import check_new_reference

HIGHEST_NUMBER = 10**15 - 1
_LARGEST_BLOCK = 512
_BUSY_SECONDS = 0.25
_FULL_SECONDS = 2.0
_NUMBER = re.compile(r"[1-9][0-9]{0,14}")
_ITEM_ID = re.compile(rf"({_NUMBER.pattern})((?:\.[0-9]+)*:.+)", re.DOTALL)
_PROCESS = os.urandom(8).hex()
_requests = count()
_CHECKED_SECONDS, _MOST_CHECKED = 1.0, 5000
_touched: ContextVar[set[int] | None] = ContextVar("touched", default=None)

Expected = TypeVar("Expected", bound=Reply)


@dataclass(slots=True, frozen=True)
class IdempotentRequest:
    """A caller's own name for a command, under which it takes effect at most once on its case."""

    request_id: str
    repeated: bool = True  # False only where this is surely the first attempt
    key: StepKey | None = None  # to commit with its step


class NeedsClaim(Exception):
    """A request could not store its key with a step. It has done nothing without it."""


@dataclass(slots=True)
class Answer(Generic[Expected]):
    specification_id: int
    reply: Expected
    trace: str = ""  # the case's `traceparent`


def watch_cases() -> set[int]:
    """Gives a set that collects the cases to which the current request sends commands."""
    _touched.set(touched := set[int]())
    return touched


def case_number(case_id: str) -> int:
    """The number of the case in a global id such as `7`, or `7.1` for a part of it."""
    if not _NUMBER.fullmatch(number := case_id.partition(".")[0]):
        raise no_such_case(case_id)
    return int(number)


def whole_case(case_id: str) -> int:
    """The number in the id of a whole case. The id of a part, such as `7.1`, is refused."""
    if "." in case_id:
        raise no_such_case(case_id)
    return case_number(case_id)


def split_item_id(item_id: str) -> tuple[int, str]:
    """Split a global id: `7.1:Check` is the item `.1:Check` of case 7."""
    if not (parts := _ITEM_ID.fullmatch(item_id)):
        raise Refusal(
            Cause.NOT_FOUND, f"There is no work item {item_id}. An id looks like 7:Check."
        )
    return int(parts[1]), parts[2]


async def run(
    tenant: Tenant,
    number: int,
    actor: Actor,
    command: AnyCommand,
    expected: type[Expected],
    once: IdempotentRequest | None = None,
) -> Answer[Expected]:
    """Run a command on the engine that has the case, and retry while that is away."""
    call = _call(tenant, number, actor, command, once)

    async def attempt() -> Applied:
        place = tenant.known_place(number)
        if place is None or not tenant.router.engines.is_linked(place.engine_id):
            place = await locate(tenant, number)
        call.local_id = place.local_id
        engine_id = place.engine_id
        if place.ended and not tenant.router.engines.is_linked(engine_id):
            engine_id = tenant.router.engines.any_linked()
        answer = await _send(tenant, engine_id, call)
        if type(answer) is not Applied:
            tenant.router.places.pop((tenant.id, number), None)
            raise Refusal(Cause.UNAVAILABLE, f"Case {number} is moving. Try again.")
        return answer

    if command.audited_as:
        async with correcting(tenant, number, command):
            remote = tenant.attached and await tenant.router.attached.run(tenant, call)
            applied = remote or await with_retries(attempt)
    else:
        remote = tenant.attached and await tenant.router.attached.run(tenant, call)
        applied = remote or await with_retries(attempt)
    assert isinstance(applied.reply, expected)
    return Answer(applied.specification_id, applied.reply, applied.trace)


async def locate(tenant: Tenant, number: int) -> Place:
    """Read from the database which engine has a case, and remember it."""
    valid = 0 < number <= HIGHEST_NUMBER
    place = await with_retries(lambda: _place_reads(tenant).get(number)) if valid else None
    if place is None or not tenant.shows(place.specification_id):
        raise no_such_case(number)
    tenant.router.places[tenant.id, number] = place
    return place


def _place_reads(tenant: Tenant) -> BatchedReads[Place]:
    traffic = tenant.traffic
    if traffic.place_reads is None:
        read, tenant_id = tenant.router.database.read, tenant.id
        traffic.place_reads = BatchedReads(lambda numbers: read(locate_cases, tenant_id, numbers))
    return traffic.place_reads


class NumberInUse(Refusal):
    pass


async def launch(tenant: Tenant, specification_id: int, actor: Actor, command: Launch) -> int:
    """Launch a case under the tenant's next free number, and return that."""
    while True:
        number = await next_number(tenant)
        try:
            await launch_as(tenant, number, specification_id, actor, command, is_new=True)
            return number
        except NumberInUse:
            await skip_numbers_in_use(tenant)
        except Refusal as refusal:
            if refusal.cause is Cause.INVALID:  # surely unused, so leave no gap
                tenant.traffic.numbers.appendleft(number)
            raise


async def launch_with_key(
    tenant: Tenant, specification_id: int, actor: Actor, command: Launch, once: IdempotentRequest
) -> tuple[int, CaseView]:
    """Launch a case `with_view`, and return its number and that view."""
    number = await next_number(tenant)
    try:
        _check_launch(number, command)
        call = _call(tenant, number, actor, command, once)
        view = await _send_launch(tenant, specification_id, call)
    except (NeedsClaim, Refusal) as error:
        if isinstance(error, NeedsClaim) or error.cause is not Cause.UNAVAILABLE:
            tenant.traffic.numbers.appendleft(number)  # for the claim that follows
        raise
    assert isinstance(view, CaseView)
    return number, view


async def launch_as(
    tenant: Tenant,
    number: int,
    specification_id: int,
    actor: Actor,
    command: Launch | Adopt,
    once: IdempotentRequest | None = None,
    is_new: bool = False,
) -> None:
    """Launch a case under a given number. A repeat under `once` must bring the same one.

    `is_new` says that `next_number` has just given it, as in a first attempt under `once`.
    """
    _check_launch(number, command)
    is_new = is_new or bool(once and not once.repeated)
    if not is_new and number in await tenant.read(find_erasures, [number]):
        message = f"Case {number} has been erased, and its number cannot be used again."
        raise NumberInUse(Cause.CONFLICT, message)
    await _send_launch(tenant, specification_id, _call(tenant, number, actor, command, once))


async def _send_launch(tenant: Tenant, specification_id: int, call: Apply) -> Reply:
    if type(call.command) is Launch and call.command.reference:
        await check_new_reference(tenant, call.number, specification_id, call.command.reference)
    # A launch that the commit rejects is costly for the engine's other tenants.
    may_be_full = monotonic() < tenant.traffic.full_until and not call.repeated
    if may_be_full and (refusal := await tenant.read(launch_refusal, specification_id)):
        raise refusal
    call.specification_id = specification_id
    if tenant.attached and await tenant.router.attached.launch(tenant, call):
        return Done()
    if tracing.tracer:
        call.trace = tracing.current()
    number, cut_off = call.number, False

    async def attempt() -> Reply:
        nonlocal cut_off
        engine_id = tenant.router.engines.choose(tenant.id)
        try:
            answer = await _send(tenant, engine_id, call)
        except OutcomeUnknown:
            cut_off = True
            raise
        if type(answer) is not Applied:
            raise NumberInUse(Cause.CONFLICT, f"There already is a case {number}.")
        if answer.local_id:
            tenant.router.places[tenant.id, number] = Place(
                engine_id, answer.local_id, specification_id
            )
        return answer.reply

    try:
        return await with_retries(attempt)
    except Refusal as refusal:
        if refusal.cause is Cause.QUOTA:
            tenant.traffic.full_until = monotonic() + _FULL_SECONDS
            if cut_off:  # a frozen engine that wakes may find room for the first attempt
                message = f"Case {number} may yet start, but the quota is full. Try again."
                raise Refusal(Cause.UNAVAILABLE, message) from None
        raise


def _check_launch(number: int, command: Launch | Adopt) -> None:
    if not 0 < number <= HIGHEST_NUMBER:
        raise Refusal(Cause.INVALID, f"A case number is between 1 and {HIGHEST_NUMBER}.")
    if type(command) is Launch:
        if len(command.reference) > REFERENCE_LENGTH or "\0" in command.reference:
            raise Refusal(
                Cause.INVALID, f"A reference is text of at most {REFERENCE_LENGTH} characters."
            )
        if not 0 <= command.start_at <= HIGHEST_NUMBER:
            raise Refusal(Cause.INVALID, "The time of the launch is out of range.")


async def next_number(tenant: Tenant) -> int:
    traffic = tenant.traffic
    if traffic.numbers and monotonic() - traffic.numbers_checked_at > _CHECKED_SECONDS:
        # Since they were reserved, a caller may have chosen one for a case that is now erased.
        traffic.numbers_checked_at = monotonic()
        erased = await tenant.read(find_erasures, list(traffic.numbers)[:_MOST_CHECKED])
        for number in erased.keys() & traffic.numbers:
            traffic.numbers.remove(number)
    while not traffic.numbers:
        # All who wait for a block wake together. A lock would let one go per turn of the loop.
        if traffic.reserving is None or traffic.reserving.done():
            traffic.reserving = asyncio.create_task(_reserve_block(tenant))
        await asyncio.shield(traffic.reserving)
    return traffic.numbers.popleft()


async def _reserve_block(tenant: Tenant) -> None:
    """Reserve case numbers for this router.

    Blocks grow with the rate of launches, so a quiet tenant's numbers have no gaps.
    """
    traffic = tenant.traffic
    is_busy = monotonic() - traffic.block_taken_at < _BUSY_SECONDS
    traffic.block_size = min(_LARGEST_BLOCK, traffic.block_size * 2) if is_busy else 1
    traffic.numbers += await with_retries(
        lambda: tenant.router.database.write_statement(
            reserve_case_numbers, tenant.id, traffic.block_size
        )
    )
    traffic.block_taken_at = traffic.numbers_checked_at = monotonic()


async def skip_numbers_in_use(tenant: Tenant) -> None:
    tenant.traffic.numbers.clear()
    await with_retries(
        lambda: tenant.router.database.write_statement(skip_taken_numbers, tenant.id)
    )


def _call(
    tenant: Tenant, number: int, actor: Actor, command: AnyCommand, once: IdempotentRequest | None
) -> Apply:
    call = Apply(tenant.id, tenant.record.revision, number, 0, actor, command)
    if (touched := _touched.get()) is not None:
        touched.add(number)
    if once:
        call.request_id, call.repeated, call.key = once.request_id, once.repeated, once.key
    elif not isinstance(command, Read):
        call.request_id = f"{_PROCESS}{next(_requests):x}"
    return call


async def _send(tenant: Tenant, engine_id: int, call: Apply, reserved: int = 0) -> object:
    """Send a command to an engine, within the tenant's share of calls and memory.

    An answer that finds no room in the tenant's share is asked for again when there is some.
    """
    traffic, room = tenant.traffic, tenant.router.tenants.call_limit(tenant)
    started_ns = time_ns() if tracing.tracer else 0
    await room.acquire()
    traffic.open_calls += 1
    share = traffic.shares.replies
    free = (share.limit - share.used) // traffic.open_calls
    call.room = reserved or (free if free > SMALL else SMALL)
    try:
        answer = await tenant.router.engines.call(engine_id, call)
    finally:
        call.repeated = bool(call.request_id)
        traffic.open_calls -= 1
        room.release()
    if started_ns and type(answer) is Applied and not isinstance(call.command, Read):
        about = {"marina.tenant": tenant.name, "marina.case": str(call.number)}
        if item := getattr(call.command, "item", ""):
            about["marina.item"] = f"{call.number}{item}"
        tracing.add_to_trace(answer.trace, type(call.command).__name__, {**about}, started_ns)
    if type(answer) is Applied and answer.size:
        reply_hold(traffic.shares).add(answer.size)
    elif type(answer) is KeyNotStored:
        raise NeedsClaim
    elif type(answer) is NeedsRoom:
        hold, needed = reply_hold(traffic.shares), answer.size + SMALL  # it may grow meanwhile
        await hold.take(needed)
        try:
            return await _send(tenant, engine_id, call, needed)
        finally:
            hold.add(-needed)
    return answer
