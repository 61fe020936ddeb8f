"""Brings a case from the database into memory, and sets it aside if it cannot be read."""

import logging

from sqlalchemy import Connection

from engine_api.memory import Hold
from engine_api.messages import Applied, Apply
from engine_api.running import now_ms
from engine_node.cache import CaseCache, LiveCase
from engine_node.context import Context
from engine_node.recording import Recorder
from store import damage
from store.cases import DAMAGED, StoredCase, read_case
from store.steps import owed_by_case
from store.texts import LARGE_TEXT, stored_digests
from workflow.commands import CancelCase
from workflow.kernel import Case, DamagedCase, load_case
from workflow.refusals import Cause, Refusal, no_such_case
from workflow.views import Done

log = logging.getLogger(__name__)


async def load(
    context: Context, cache: CaseCache, recorder: Recorder, call: Apply, hold: Hold
) -> LiveCase | Applied | None:
    """None if the case is elsewhere, and an answer if the call has cancelled a damaged case."""
    tenant_id, number = call.tenant_id, call.number
    stored, owed, digests = await hold.read(
        lambda: context.tenant_database.read(_read, tenant_id, number),
        lambda found: sum(map(len, found[0].parts.values())) if found[0] else 0,
    )
    if stored is None:
        raise no_such_case(number)
    place = stored.place
    # A case that has ended never changes again, so any engine can answer for it.
    if not place.ended and (place.engine_id, place.local_id) != (context.engine_id, call.local_id):
        return None
    case = await open_stored(context, tenant_id, stored)
    if case is None:
        if place.ended or not isinstance(call.command, CancelCase):
            raise Refusal(
                Cause.CONFLICT,
                f"Case {number} is damaged and has been set aside. It can only be cancelled.",
            )
        await context.database.write(damage.cancel, tenant_id, number, now_ms())
        recorder.open_cases -= 1
        return Applied(Done(), place.specification_id)
    sizes = {part: len(body) for part, body in stored.parts.items()}
    ids = (tenant_id, number, call.local_id, place.specification_id)
    live = LiveCase(*ids, case, stored.sequence, stored.due, sizes, digests)
    if not place.ended:
        recorder.outbox.recall(live, owed)
        cache.keep(live)
    return live


def _read(
    connection: Connection, tenant_id: int, number: int
) -> tuple[StoredCase | None, dict[int, int], set[bytes]]:
    stored = read_case(connection, tenant_id, number)
    is_open = stored and not stored.place.ended
    may_have_texts = stored and is_open and sum(map(len, stored.parts.values())) > LARGE_TEXT
    digests = stored_digests(connection, tenant_id, number) if may_have_texts else set()
    return stored, owed_by_case(connection, tenant_id, number), digests


async def open_stored(context: Context, tenant_id: int, stored: StoredCase) -> Case | None:
    try:
        case = load_case(stored.parts)
    except DamagedCase as error:
        if stored.state != DAMAGED and not stored.place.ended:
            log.error("case %s/%s is damaged and set aside", tenant_id, stored.number)
            await context.database.write(
                damage.set_aside, tenant_id, stored.number, str(error), now_ms()
            )
        return None
    if stored.state == DAMAGED:
        await context.database.write(
            damage.take_back, tenant_id, stored.number, case.state.value, case.due
        )
        stored.due = case.due
    return case
