"""Erases ended cases, and records who has erased which. That record keeps its number taken."""

from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import Connection, Index, Select, exists, insert, or_, select, tuple_

from marina.core.refusals import no_such_case
from marina.store.audit import Kind, add_entries, current_caller, new_entry
from marina.store.cases import of_case
from marina.store.erasure import delete_cases
from marina.store.idempotency import erase_replies, replies_about_several
from marina.store.messages import erase_by_key
from marina.store.schema import DatabaseNow, fetch_all, key, number, string, tenant_table
from marina.store.storage import add_bytes
from marina.store.tables import cases, outbox
from marina.store.tenants import FARTHEST_SKIP, skip_numbers_to

RETENTION = "retention"  # in place of who has erased a case
_LAST_EVENTS_MS = 2000  # how long a case's last events get to reach a tenant's own destinations

# `case_number`, not `number`: these rows are not deleted with their case.
erasures = tenant_table(
    "erasures",
    key("case_number"),
    number("at"),
    string("actor"),
    Index("erasures_by_time", "tenant_id", "at", "case_number"),
)


class Erasure(Struct, frozen=True):
    case_number: int
    at: int
    actor: str


def find_erasures(
    connection: Connection, tenant_id: int, numbers: Collection[int]
) -> dict[int, Erasure]:
    theirs = (erasures.c.tenant_id == tenant_id, erasures.c.case_number.in_(numbers))
    found = fetch_all(connection, Erasure, select(erasures).where(*theirs))
    return {one.case_number: one for one in found}


def refuse_erased(connection: Connection, tenant_id: int, case: int) -> None:
    """Call it first, to add a row to a case outside its steps. An erasure then waits for that."""
    this = select(cases.c.number).filter_by(tenant_id=tenant_id, number=case)
    exists_now = case <= 0 or connection.scalar(this.with_for_update(read=True, key_share=True))
    if not exists_now and find_erasures(connection, tenant_id, [case]):
        raise no_such_case(case)


def list_erasures(
    connection: Connection, tenant_id: int, before: tuple[int, int] | None, limit: int
) -> list[Erasure]:
    """Lists a page of erasures, the newest first."""
    order = (erasures.c.at, erasures.c.case_number)
    query = select(erasures).where(erasures.c.tenant_id == tenant_id)
    if before:
        query = query.where(tuple_(*order) < before)
    query = query.order_by(*(column.desc() for column in order))
    return fetch_all(connection, Erasure, query.limit(limit))


def ended_among(connection: Connection, tenant_id: int, numbers: list[int]) -> list[int]:
    return list(_ends(connection, _with_ends(tenant_id, numbers)))


def _with_ends(tenant_id: int, numbers: list[int]) -> Select[int, int]:
    query = select(cases.c.number, cases.c.ended_at).order_by(cases.c.number)
    return query.where(cases.c.tenant_id == tenant_id, cases.c.number.in_(numbers))


def _ends(connection: Connection, query: Select[int, int]) -> dict[int, int]:
    return {case: ended_at for case, ended_at in connection.execute(query) if ended_at}


def shared_replies(connection: Connection, tenant_id: int, numbers: list[int]) -> list[str]:
    """Finds the kept replies that these ended cases share with others. It may read many rows."""
    ends = _ends(connection, _with_ends(tenant_id, numbers))
    return replies_about_several(connection, tenant_id, ends.keys(), max(ends.values(), default=0))


def still_delivering(connection: Connection, tenant_id: int, numbers: list[int]) -> set[int]:
    """Finds those of these ended cases whose last events must go out first.

    Marina's own destinations, which have ids below 0, always get them: a parent case may wait.
    A case without steps has run on an attached engine, whose last announcements may be yet to come.
    """
    just_ended = cases.c.ended_at > DatabaseNow() - _LAST_EVENTS_MS
    owes = exists().where(of_case(outbox), or_(outbox.c.destination_id < 0, just_ended))
    waits = owes | (just_ended & (cases.c.sequence == 0))
    query = select(cases.c.number).where(cases.c.tenant_id == tenant_id)
    query = query.where(cases.c.number.in_(numbers))
    return set(connection.scalars(query.where(waits)))


def erase_ended(
    connection: Connection,
    tenant_id: int,
    numbers: list[int],
    actor: str,
    replies: Collection[str] = (),
) -> None:
    """Erases those of these cases that have ended, with the kept `replies` that they share."""
    # Of two that erase a case at once, the second waits here and then no longer finds it.
    ended = list(_ends(connection, _with_ends(tenant_id, numbers).with_for_update()))
    if not ended:
        return
    # A caller may have chosen a number that the sequence has yet to reach.
    skip_numbers_to(connection, tenant_id, max((n for n in ended if n < FARTHEST_SKIP), default=0))
    erase_replies(connection, tenant_id, ended, replies)
    # Retention is no request to forget a key, and such a message may be early for the next case.
    freed = 0 if actor == RETENTION else erase_by_key(connection, tenant_id, ended)
    delete_cases(connection, tenant_id, ended)
    if freed:
        add_bytes(connection, {tenant_id: -freed})
    record = insert(erasures).values(tenant_id=tenant_id, at=DatabaseNow(), actor=actor)
    connection.execute(record, [{"case_number": case} for case in ended])
    if caller := current_caller.get():  # retention's and a bulk job's are only in `erasures`
        add_entries(
            connection,
            [
                new_entry(tenant_id, "case.erase", kind=Kind.CORRECTION, case=case, caller=caller)
                for case in ended
            ],
        )
