"""The moves of cases between versions, which tell on which version each event happened."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, exists, select

from marina.core.history import HistoryEvent
from marina.store.tables import case_versions, steps

# Of `steps`: those of a case that has moved, and those that end on their case's present version.
CASE_HAS_MOVED = exists().where(
    case_versions.c.tenant_id == steps.c.tenant_id, case_versions.c.number == steps.c.number
)
AFTER_LAST_MOVE = ~CASE_HAS_MOVED.where(case_versions.c.sequence > steps.c.sequence)

_OF_CASES = (
    select(case_versions)
    .where(case_versions.c.tenant_id == bindparam("tenant"))
    .where(case_versions.c.number.in_(bindparam("cases", expanding=True)))
    .order_by(case_versions.c.number, case_versions.c.sequence)
)


def version_at(connection: Connection, tenant_id: int, number: int, sequence: int) -> int:
    """Gives the specification that a case had at an event, or 0 if it has not moved since."""
    moves = connection.execute(_OF_CASES, {"tenant": tenant_id, "cases": [number]}).all()
    return next((move.previous_id for move in moves if move.sequence > sequence), 0)


def add_versions(
    connection: Connection, tenant_id: int, histories: Mapping[int, list[HistoryEvent]]
) -> None:
    """Gives each event of a case that has moved its `specification_id`.

    Call it after the events have been read, so that it sees every move among them.
    """
    moves = defaultdict(list)
    for row in connection.execute(_OF_CASES, {"tenant": tenant_id, "cases": list(histories)}):
        moves[row.number].append(row)
    for number, rows in moves.items():
        sequences = [row.sequence for row in rows]
        versions = [rows[0].previous_id, *(row.specification_id for row in rows)]
        histories[number][:] = (
            replace(one, specification_id=versions[bisect_right(sequences, one.sequence)])
            for one in histories[number]
        )
