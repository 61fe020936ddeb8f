"""Brings a case from the database into memory, and sets it aside if it cannot be read."""

import logging

from sqlalchemy import Connection

from marina.core.commands import CancelCase
from marina.core.kernel import Case, DamagedCase, load_case
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.core.views import Done
from marina.protocol.messages import Applied, CaseNotHere
from marina.runtime.background import now_ms
from marina.runtime.batched_reads import BatchedReads
from marina.runtime.memory import Hold
from marina.store import damaged_cases
from marina.store.cases import DAMAGED, StoredCase, read_case, read_small_cases
from marina.store.steps import undelivered_by_cases
from marina.store.texts import LARGE_TEXT, stored_digests
from marina_engine import set_aside
from marina_engine.cache import CaseCache, LiveCase
from marina_engine.context import EpochContext
from marina_engine.recording import QueuedCommand, Recorder

# A case, what it owes each destination, and the digests of its stored texts.
_Found = tuple[StoredCase, dict[int, int], set[bytes]]
log = logging.getLogger(__name__)


async def load(
    context: EpochContext, cache: CaseCache, recorder: Recorder, job: QueuedCommand, hold: Hold
) -> LiveCase | None:
    """Loads a command's case, or answers and returns None if it is elsewhere or set aside."""
    call = job.call
    tenant_id, number = call.tenant_id, call.number
    stored, owed, digests = await _read_whole(context, tenant_id, number, hold)
    place = stored.place
    # A case that has ended never changes again, so any engine can answer for it.
    if not place.ended and (place.engine_id, place.local_id) != (context.engine_id, call.local_id):
        job.answer(CaseNotHere())
        return None
    if taken_back := stored.is_set_aside:
        if not await set_aside.handle_command(context, recorder, job, stored):
            return None
        stored, owed, digests = await _read_whole(context, tenant_id, number, hold)
    case = await open_stored(context, tenant_id, stored)
    if case is None:
        if place.ended or not isinstance(call.command, CancelCase):
            raise Refusal(
                Cause.CONFLICT,
                f"Case {number} is damaged and has been set aside. It can only be cancelled.",
            )
        await context.database.write(damaged_cases.cancel, tenant_id, number, now_ms())
        recorder.open_cases -= 1
        job.answer(Applied(Done(), place.specification_id))
        return None
    sizes = {part: len(body) for part, body in stored.parts.items()}
    ids = (tenant_id, number, call.local_id, place.specification_id)
    live = LiveCase(*ids, case, stored.sequence, stored.due, sizes, digests)
    if not place.ended:
        recorder.outbox.recall(live, owed)
        cache.keep(live)
    if taken_back:
        recorder.alarm_set(0)
        job.answer(Applied(Done(), place.specification_id))
        return None
    return live


async def _read_whole(context: EpochContext, tenant_id: int, number: int, hold: Hold) -> _Found:
    if tenant_id not in context.case_reads:
        context.case_reads[tenant_id] = BatchedReads(
            lambda numbers: context.tenant_database.read(_read_small, tenant_id, numbers)
        )

    async def read() -> _Found:
        small: _Found | None = await context.case_reads[tenant_id].get(number)
        return small or await context.tenant_database.read(_read, tenant_id, number, False)

    found = await hold.read(read, _size)
    if not found[0].unread_bytes or found[0].is_set_aside:
        return found
    await hold.take(found[0].unread_bytes)
    with context.marks.large((tenant_id, number)):
        found = await context.tenant_database.read(_read, tenant_id, number, True)
    hold.resize(_size(found))
    return found


def _size(found: _Found) -> int:
    return sum(map(len, found[0].parts.values()))


def _read(connection: Connection, tenant_id: int, number: int, large_too: bool) -> _Found:
    stored = read_case(connection, tenant_id, number, large_too)
    if stored is None:
        raise no_such_case(number)
    return _with_owed_and_texts(connection, tenant_id, [stored])[number]


def _read_small(connection: Connection, tenant_id: int, numbers: list[int]) -> dict[int, _Found]:
    stored = read_small_cases(connection, tenant_id, numbers)
    return _with_owed_and_texts(connection, tenant_id, stored) if stored else {}


def _with_owed_and_texts(
    connection: Connection, tenant_id: int, cases: list[StoredCase]
) -> dict[int, _Found]:
    owed = undelivered_by_cases(connection, tenant_id, [stored.number for stored in cases])
    found = {}
    for stored in cases:
        may_have_texts = (
            not stored.place.ended and sum(map(len, stored.parts.values())) > LARGE_TEXT
        )
        digests = stored_digests(connection, tenant_id, stored.number) if may_have_texts else set()
        found[stored.number] = stored, owed[stored.number], digests
    return found


async def open_stored(context: EpochContext, tenant_id: int, stored: StoredCase) -> Case | None:
    try:
        case = _decode(context, tenant_id, stored)
    except DamagedCase as error:
        if stored.state != DAMAGED and not stored.place.ended:
            log.error("case %s/%s is damaged and set aside", tenant_id, stored.number)
            await context.database.write(
                damaged_cases.set_aside, tenant_id, stored.number, str(error), now_ms()
            )
        return None
    if stored.state == DAMAGED:
        await context.database.write(
            damaged_cases.take_back, tenant_id, stored.number, case.state.value, case.due
        )
        stored.due = case.due
    return case


def _decode(context: EpochContext, tenant_id: int, stored: StoredCase) -> Case:
    context.marks.running(tenant_id, stored.number)
    try:
        return load_case(stored.parts)
    finally:
        context.marks.idle()
