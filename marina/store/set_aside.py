"""Cases that are set aside because they kill their engine. Their snapshots are not read.

Such a case has the incident `SET_ASIDE`, and the state `DAMAGED` unless someone has suspended it.
Nothing runs on it, so these writes need no fence.
"""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, delete, func, insert, select, update

from marina.core.items import Item, Status
from marina.core.views import Incident
from marina.store.cases import DAMAGED, IS_OPEN, IS_SET_ASIDE, SET_ASIDE
from marina.store.damaged_cases import of_this_case
from marina.store.tables import case_parts, cases, engines, incidents, items, offers

REASON = (
    "Its engine ended twice while working on it, so it has been set aside. Cancel it, or retry this"
    " incident once the operator has found the cause."
)


def set_aside(connection: Connection, engine_id: int, tenant_id: int, number: int, at: int) -> None:
    """Sets a case aside, unless it is not open on this engine, as when its launch was the cause."""
    here = (of_this_case(cases, tenant_id, number), cases.c.engine_id == engine_id, IS_OPEN)
    chosen = update(cases).where(*here, ~IS_SET_ASIDE)
    if connection.execute(chosen.values(state=DAMAGED, due=0)).rowcount:
        incident = {"serial": SET_ASIDE, "at": at, "message": REASON}
        connection.execute(insert(incidents).values(tenant_id=tenant_id, number=number, **incident))


def set_state(connection: Connection, tenant_id: int, number: int, state: str) -> None:
    chosen = update(cases).where(of_this_case(cases, tenant_id, number), IS_SET_ASIDE)
    connection.execute(chosen.values(state=state))


def take_back(connection: Connection, engine_id: int, tenant_id: int, number: int) -> None:
    """Ends the setting aside. The case regains its state when loaded, and its codelets resume."""
    this = (of_this_case(incidents, tenant_id, number), incidents.c.serial == SET_ASIDE)
    connection.execute(delete(incidents).where(*this))
    engine = update(engines).where(engines.c.id == engine_id)
    connection.execute(engine.values(arrivals=engines.c.arrivals + 1))


def read_parts(
    connection: Connection, tenant_id: int, number: int, parts: Collection[int]
) -> dict[int, bytes]:
    query = select(case_parts.c.part, case_parts.c.body).where(case_parts.c.part.in_(parts))
    return dict(connection.execute(query.where(of_this_case(case_parts, tenant_id, number))).all())


def read_indexes(
    connection: Connection, tenant_id: int, number: int
) -> tuple[dict[int, int], list[Item], list[Incident]]:
    """Reads a case's part sizes, indexed items and incidents, without its snapshot."""
    sizes = select(case_parts.c.part, func.length(case_parts.c.body))
    sizes = sizes.where(of_this_case(case_parts, tenant_id, number))
    offered = defaultdict(list)
    for offer in connection.execute(select(offers).where(of_this_case(offers, tenant_id, number))):
        offered[offer.serial].append(offer.party)
    indexed = [
        Item(
            *(row.path, row.task, row.net, row.serial, Status(row.status), row.enabled_at),
            holder=row.holder,
            blocked=not row.free,
            offered=tuple(offered[row.serial]),
        )
        for row in connection.execute(select(items).where(of_this_case(items, tenant_id, number)))
    ]
    raised = connection.execute(select(incidents).where(of_this_case(incidents, tenant_id, number)))
    open_incidents = [
        Incident(row.serial, row.at, row.message, row.task, row.item) for row in raised
    ]
    return dict(connection.execute(sizes).all()), indexed, open_incidents
