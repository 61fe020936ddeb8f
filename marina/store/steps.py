"""The steps of cases: their history, their first replies, and their undelivered events."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast

import msgspec
from sqlalchemy import Connection, bindparam, case, func, select

from marina.core.events import AnyEvent, ItemEvent
from marina.core.history import HistoryEvent
from marina.core.items import Actor
from marina.core.views import AnyReply, Done, Items
from marina.store.case_versions import CASE_HAS_MOVED, add_versions, version_at
from marina.store.cases import of_case
from marina.store.commits import ADD_STEP, ADD_TEXT, Write
from marina.store.tables import cases, outbox, steps
from marina.store.texts import TextWriter, with_empty_texts, with_texts

_encode = msgspec.msgpack.Encoder().encode
_decode_events = msgspec.msgpack.Decoder(list[AnyEvent]).decode
_decode_reply = msgspec.msgpack.Decoder(AnyReply | int).decode

# Before the events of a step whose large texts are in `texts`. No MessagePack list begins so.
_TEXTS_APART = b"\x02"
_DONE = Done()
ROW_BYTES = 100  # what a row counts for beside its content, for its keys and indexes
_SMALL_STEP_BYTES = 4096  # up to here, texts stay in the row

HISTORY_COLUMNS = (steps.c.sequence, steps.c.at, steps.c.actor, steps.c.person, steps.c.events)
# What a step's events take once read, with and without their large texts.
BARE_STEP_BYTES = func.length(steps.c.events)
STEP_BYTES = BARE_STEP_BYTES + steps.c.text_size


def decode_history(
    connection: Connection,
    tenant_id: int,
    number: int,
    rows: Iterable[Sequence[Any]],
    with_data: bool = True,
) -> list[HistoryEvent]:
    """Decodes the events in the `HISTORY_COLUMNS` of any steps of one case.

    Without `with_data`, large texts that are stored apart are not read, and come out empty.
    """
    found: list[HistoryEvent] = []
    apart: list[int] = []
    for sequence, at, actor, person, stored in rows:
        events = _decode_events(stored.removeprefix(_TEXTS_APART))
        if stored.startswith(_TEXTS_APART):
            apart += range(len(found), len(found) + len(events))
        first = sequence - len(events) + 1
        found += [
            HistoryEvent(n, at, actor, event, person) for n, event in enumerate(events, first)
        ]
    if apart:
        bare = [found[position].event for position in apart]
        whole = (
            with_texts(connection, tenant_id, number, bare) if with_data else with_empty_texts(bare)
        )
        for position, event in zip(apart, whole, strict=True):
            found[position] = msgspec.structs.replace(found[position], event=event)
    return found


def read_history(
    connection: Connection, tenant_id: int, number: int, start: int = 0, limit: int | None = None
) -> tuple[list[HistoryEvent], int]:
    """Reads the events of `limit` steps from sequence `start`, and the next start; 0 at the end."""
    query = select(*HISTORY_COLUMNS).where(
        steps.c.tenant_id == tenant_id, steps.c.number == number, steps.c.sequence >= start
    )
    rows = connection.execute(query.order_by(steps.c.sequence).limit(limit)).all()
    found, following = _page_of(connection, tenant_id, number, rows, start, limit)
    add_versions(connection, tenant_id, {number: found})
    return found, following


_SMALL_STEPS = (
    select(*HISTORY_COLUMNS[:-1])
    .add_columns(case(((bindparam("bytes") >= STEP_BYTES) & ~CASE_HAS_MOVED, steps.c.events)))
    .where(steps.c.tenant_id == bindparam("tenant"), steps.c.number == bindparam("case"))
    .where(steps.c.sequence >= bindparam("start"))
    .order_by(steps.c.sequence)
    .limit(bindparam("most"))
)


def read_history_page(
    connection: Connection, tenant_id: int, number: int, start: int, limit: int, most_bytes: int
) -> tuple[list[HistoryEvent], int]:
    """Reads as `read_history` does, with fewer steps where they are large.

    Small steps of a case that has kept its version take one query, where others take four.
    """
    page = {"tenant": tenant_id, "case": number, "start": start, "most": limit}
    rows = connection.execute(_SMALL_STEPS, page | {"bytes": most_bytes // limit}).all()
    if all(row[-1] is not None for row in rows):
        return _page_of(connection, tenant_id, number, rows, start, limit)
    place = (connection, tenant_id, number, start)
    return read_history(*place, steps_that_fit(*place, limit, most_bytes))


def _page_of(
    connection: Connection,
    tenant_id: int,
    number: int,
    rows: Sequence[Sequence[Any]],
    start: int,
    limit: int | None,
) -> tuple[list[HistoryEvent], int]:
    history_events = decode_history(connection, tenant_id, number, rows)
    following = rows[-1][0] + 1 if len(rows) == limit else 0
    return [one for one in history_events if one.sequence >= start], following


def steps_that_fit(
    connection: Connection, tenant_id: int, number: int, start: int, limit: int, most_bytes: int
) -> int:
    """Returns how many of the next `limit` steps fit in `most_bytes`, and at least one."""
    query = select(STEP_BYTES).where(
        steps.c.tenant_id == tenant_id, steps.c.number == number, steps.c.sequence >= start
    )
    sizes = connection.scalars(query.order_by(steps.c.sequence).limit(limit)).all()
    fitting = bisect_right(list(accumulate(sizes)), most_bytes)
    return max(1, fitting) if fitting < len(sizes) else limit


def step_rows(
    key: tuple[int, int, int],
    at: int,
    actor: Actor,
    request_id: str,
    events: list[AnyEvent],
    reply: AnyReply,
    digests: set[bytes],
    writer: TextWriter | None = None,
) -> tuple[list[Write], int]:
    """Returns a step's rows and their bytes. `digests` are of the texts that its case has.

    A step that is known to be large comes with the `writer` that has prepared its texts.
    """
    # Without a request id, nobody can ask for the reply again.
    kept = (_position_of(reply, events) or reply) if request_id else _DONE
    stored, stored_reply = (b"", b"") if writer else (_encode(events), _encode(kept))
    writes: list[Write] = []
    size, text_size = len(stored) + len(stored_reply), 0
    if writer or size > _SMALL_STEP_BYTES:
        writer = writer or TextWriter(digests)
        stored = _TEXTS_APART + _encode(writer.without_texts(events))
        text_size = writer.size
        stored_reply = _encode(writer.without_texts(kept))
        writes = [(ADD_TEXT, (*key[:2], *row)) for row in writer.rows]
        size = len(stored) + len(stored_reply)
        size += sum(ROW_BYTES + len(body) for _, body in writer.rows)
    row = (*key, at, actor.name, request_id, stored, stored_reply, actor.person, text_size)
    writes.append((ADD_STEP, row))
    return writes, ROW_BYTES + size


def _position_of(reply: AnyReply, events: list[AnyEvent]) -> int:
    """Finds the event whose item is the reply, which then need not be stored twice; 0 if none."""
    if type(reply) is Items and len(reply.items) == 1:
        for position, event in enumerate(events, 1):
            if isinstance(event, ItemEvent) and event.item is reply.items[0]:
                return position
    return 0


class AnsweredStep(NamedTuple):
    number: int
    request_id: str
    sequence: int
    at: int
    specification_id: int
    reply: AnyReply


def first_reply(
    connection: Connection, tenant_id: int, number: int, request_id: str
) -> tuple[AnyReply, int] | None:
    """Returns the stored reply to a request that took effect, and its case's specification."""
    step = _find_step(connection, tenant_id, number, request_id)
    return (step.reply, step.specification_id) if step else None


def answered_step(
    connection: Connection, tenant_id: int, number: int, request_id: str
) -> AnsweredStep | None:
    """Returns a request's step, with the specification that its case had then."""
    step = _find_step(connection, tenant_id, number, request_id)
    if step and (earlier := version_at(connection, tenant_id, number, step.sequence)):
        return step._replace(specification_id=earlier)
    return step


def _find_step(
    connection: Connection, tenant_id: int, number: int, request_id: str
) -> AnsweredStep | None:
    row = connection.execute(
        select(steps.c.sequence, steps.c.at, steps.c.reply, steps.c.events)
        .add_columns(cases.c.specification_id)
        .join(cases, of_case(steps))
        .where(steps.c.tenant_id == tenant_id, steps.c.number == number)
        .where(steps.c.request_id == request_id)
    ).first()
    if row is None:
        return None
    reply = _decode_reply(row.reply)
    if isinstance(reply, int):
        event = _decode_events(row.events.removeprefix(_TEXTS_APART))[reply - 1]
        reply = Items([cast(ItemEvent, event).item])
    if row.events.startswith(_TEXTS_APART):
        reply = with_texts(connection, tenant_id, number, reply)
    return AnsweredStep(number, request_id, row.sequence, row.at, row.specification_id, reply)


def destinations_with_undelivered(connection: Connection) -> list[tuple[int, int]]:
    """Lists every tenant and destination with undelivered events, on whichever engine."""
    query = select(outbox.c.tenant_id, outbox.c.destination_id).distinct()
    return [(row.tenant_id, row.destination_id) for row in connection.execute(query)]


_UNDELIVERED = select(outbox.c.number, outbox.c.destination_id, outbox.c.sequence).where(
    outbox.c.tenant_id == bindparam("tenant"),
    outbox.c.number.in_(bindparam("cases", expanding=True)),
)


def undelivered_by_cases(
    connection: Connection, tenant_id: int, numbers: list[int]
) -> dict[int, dict[int, int]]:
    """Returns, by case and destination, the first sequence that has not been acknowledged."""
    found: dict[int, dict[int, int]] = {number: {} for number in numbers}
    for row in connection.execute(_UNDELIVERED, {"tenant": tenant_id, "cases": numbers}):
        found[row.number][row.destination_id] = row.sequence
    return found


def undelivered_by_case(connection: Connection, tenant_id: int, number: int) -> dict[int, int]:
    return undelivered_by_cases(connection, tenant_id, [number])[number]


def cases_with_undelivered(
    connection: Connection,
    engine_id: int,
    tenant_id: int,
    destination_id: int,
    after: int,
    limit: int,
) -> list[tuple[int, int]]:
    """Lists number and specification of an engine's next cases with events for a destination."""
    query = (
        select(outbox.c.number, cases.c.specification_id)
        .join(cases, of_case(outbox))
        .where(outbox.c.tenant_id == tenant_id, outbox.c.destination_id == destination_id)
        .where(outbox.c.number > after, cases.c.engine_id == engine_id)
    )
    rows = connection.execute(query.order_by(outbox.c.number).limit(limit))
    return [(row.number, row.specification_id) for row in rows]
