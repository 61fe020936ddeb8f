"""Meet: cases wait for each other at a named point, and exchange data."""

import hashlib

import msgspec

from marina.core.documents import split_values
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina.store import meetings
from marina.store.meetings import Arrival
from marina_router.services.codelets.attempts import Attempt, texts

_MOST_PARTIES = 100


async def begin(attempt: Attempt) -> None:
    await _arrive(attempt, gives_up=False)


async def time_out(attempt: Attempt) -> None:
    if await _arrive(attempt, gives_up=True):
        return
    if "met" not in attempt.gateway.outputs:
        point, seconds = attempt.settings.text("point"), attempt.settings.text("timeout")
        return await attempt.fail(f'The other parties did not come to "{point}" in {seconds} s.')
    await attempt.answer(texts({"met": "false"}))


async def abandon(attempt: Attempt, at: int) -> None:
    subject = (attempt.tenant.id, attempt.number, attempt.item.id)
    await attempt.tenant.router.database.write(meetings.leave, *subject, at)


async def _arrive(attempt: Attempt, gives_up: bool) -> bool:
    router, tenant, item, settings = (
        attempt.tenant.router,
        attempt.tenant,
        attempt.item,
        attempt.settings,
    )
    parties = settings.count("parties", 2, 2, _MOST_PARTIES)
    key = settings.text("key", "")
    if not key and "key" in attempt.gateway.inputs:  # it would meet any other that lacks one
        raise Refusal(Cause.INVALID, "Its input key is empty.")
    point = hashlib.sha256(msgspec.json.encode((settings.text("point"), key, parties))).hexdigest()
    arrival = Arrival(attempt.number, item.id, item.started_at, point, item.data or "<none/>")
    met = await router.database.write(meetings.arrive, tenant.id, arrival, parties, gives_up)
    for party in met:
        theirs = await Attempt.find(tenant, party.number, party.item, party.started_at)
        if theirs:
            await theirs.answer(_merged_values([other for other in met if other is not party]))
    return bool(met)


def _merged_values(others: list[Arrival]) -> Values:
    """Merge the values that others bring. Of several with one name, the first counts."""
    values: Values = {}
    for other in reversed(others):
        values |= split_values(other.data)[1]
    numbers = ",".join(str(other.number) for other in others)
    return values | texts({"met": "true", "partners": numbers})
