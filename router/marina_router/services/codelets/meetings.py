"""Meet: cases wait for each other at a named point, and exchange data."""

import hashlib

import msgspec

from marina.core.automation.cooperation import meeting_of, nobody_came, values_from
from marina.store import meetings
from marina.store.meetings import Arrival
from marina_router.services.attachments import pass_on
from marina_router.services.codelets.attempts import Attempt, texts


async def begin(attempt: Attempt) -> None:
    await _arrive(attempt, gives_up=False)


async def time_out(attempt: Attempt) -> None:
    if await _arrive(attempt, gives_up=True):
        return
    if "met" not in attempt.gateway.outputs:
        return await attempt.fail(nobody_came(attempt.settings))
    await attempt.answer(texts({"met": "false"}))


async def abandon(attempt: Attempt, at: int) -> None:
    subject = (attempt.tenant.id, attempt.number, attempt.item.id)
    await attempt.tenant.router.database.write(meetings.leave, *subject, at)


async def _arrive(attempt: Attempt, gives_up: bool) -> bool:
    tenant, item = attempt.tenant, attempt.item
    meeting = meeting_of(attempt.gateway, item.data)
    point, parties = hashlib.sha256(msgspec.json.encode(meeting)).hexdigest(), meeting[2]
    arrival = Arrival(attempt.number, item.id, item.started_at, point, item.data or "<none/>")
    met = await tenant.router.database.write(meetings.arrive, tenant.id, arrival, parties, gives_up)
    for party in met:
        theirs = await Attempt.find(tenant, party.number, party.item, party.started_at)
        if theirs:
            others = [(other.number, other.data) for other in met if other is not party]
            for number, data in others:
                await pass_on(tenant, data, number, party.number)
            await theirs.answer(values_from(others))
    return bool(met)
