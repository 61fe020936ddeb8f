"""Cases whose snapshot cannot be read. Nothing runs on them, so these writes need no fence."""

from sqlalchemy import ColumnElement, Connection, Table, and_, delete, insert, update

from marina.core.views import CaseState
from marina.store.cases import DAMAGED
from marina.store.specifications import count_cases
from marina.store.tables import (
    cases,
    incidents,
    items,
    offers,
    open_references,
    waits,
)

_INCIDENT = -1  # the kernel's own serials are positive


def of_this_case(table: Table, tenant_id: int, number: int) -> ColumnElement[bool]:
    return and_(table.c.tenant_id == tenant_id, table.c.number == number)


def set_aside(connection: Connection, tenant_id: int, number: int, reason: str, at: int) -> None:
    sound = update(cases).where(of_this_case(cases, tenant_id, number), cases.c.state != DAMAGED)
    if connection.execute(sound.values(state=DAMAGED, due=0)).rowcount:
        message = f"The stored case cannot be read: {reason}"
        connection.execute(
            insert(incidents).values(
                tenant_id=tenant_id, number=number, serial=_INCIDENT, at=at, message=message
            )
        )


def take_back(connection: Connection, tenant_id: int, number: int, state: str, due: int) -> None:
    """Restores the state of a case whose snapshot has been repaired."""
    damaged = update(cases).where(of_this_case(cases, tenant_id, number), cases.c.state == DAMAGED)
    connection.execute(damaged.values(state=state, due=due))
    connection.execute(
        delete(incidents).where(
            of_this_case(incidents, tenant_id, number), incidents.c.serial == _INCIDENT
        )
    )


def cancel(connection: Connection, tenant_id: int, number: int, at: int) -> None:
    """Cancels a damaged case. Its snapshot stays, for inspection."""
    specification_id = connection.scalar(
        update(cases)
        .where(of_this_case(cases, tenant_id, number), cases.c.state == DAMAGED)
        .values(state=CaseState.CANCELLED, ended_at=at)
        .returning(cases.c.specification_id)
    )
    if specification_id is None:
        return
    for table in (items, offers, incidents, waits, open_references):
        connection.execute(delete(table).where(of_this_case(table, tenant_id, number)))
    count_cases(connection, tenant_id, specification_id, -1, 0)
