"""The histories of many cases at once, for exports and statistics."""

from bisect import bisect_right
from itertools import accumulate, groupby
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, func, select

from marina.core.history import HistoryEvent
from marina.core.views import CaseState
from marina.store.case_versions import add_versions
from marina.store.cases import of_case
from marina.store.steps import HISTORY_COLUMNS, STEP_BYTES, decode_history, read_history
from marina.store.tables import cases, steps

BYTES_PER_READ = 4 * 1024 * 1024
_IMPORTED_PER_READ = 8  # the size of their first steps is not known beforehand


class LoggedCase(Struct):
    number: int
    specification_id: int
    state: str
    started_at: int
    reference: str
    history_events: list[HistoryEvent] | None = None  # also if they are too many for one read


class CaseSelection(Struct, frozen=True):
    """Selects cases. A field that is left at its default matches all."""

    specification_id: int = 0
    number: int = 0
    state: str = ""
    only_start: bool = False  # the history may stop after the step in which the case started


def list_logged_cases(
    connection: Connection, tenant_id: int, selection: CaseSelection, after: int, limit: int
) -> list[LoggedCase]:
    """Lists cases that have started, by number, without their histories."""
    query = select(*(cases.c[name] for name in LoggedCase.__struct_fields__[:-1]))
    query = query.where(cases.c.tenant_id == tenant_id, cases.c.number > after)
    query = query.where(cases.c.state != CaseState.SCHEDULED.value)
    for name in ("specification_id", "number", "state"):
        if wanted := getattr(selection, name):
            query = query.where(cases.c[name] == wanted)
    rows = connection.execute(query.order_by(cases.c.number).limit(limit))
    return [LoggedCase(*row) for row in rows]


def read_logged_cases(
    connection: Connection, tenant_id: int, selection: CaseSelection, after: int, limit: int
) -> list[LoggedCase]:
    """Reads cases with their histories: fewer than `limit` where those are large."""
    found = list_logged_cases(connection, tenant_id, selection, after, limit)
    numbers = [case.number for case in found]
    histories = read_histories(connection, tenant_id, numbers, selection.only_start)
    for case, history in zip(found, histories, strict=False):
        case.history_events = history
    return found[: len(histories)]


def read_histories(
    connection: Connection, tenant_id: int, numbers: list[int], only_start: bool
) -> list[list[HistoryEvent] | None]:
    """Reads as many of the histories as fit in one read. None if the first alone is too long."""

    def of_cases(*columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
        query = select(steps.c.number, *columns).select_from(steps)
        query = query.where(steps.c.tenant_id == tenant_id, steps.c.number.in_(numbers))
        if only_start:
            return query.join(cases, of_case(steps)).where(steps.c.at <= cases.c.started_at)
        return query

    sizes = dict(connection.execute(of_cases(func.sum(STEP_BYTES)).group_by(steps.c.number)).all())
    totals = accumulate(
        sizes.get(number, BYTES_PER_READ // _IMPORTED_PER_READ) for number in numbers
    )
    fitting = bisect_right(list(totals), BYTES_PER_READ)
    if numbers and not fitting and not only_start:
        return [None]
    numbers = numbers[: fitting or 1]
    rows = connection.execute(of_cases(*HISTORY_COLUMNS).order_by(steps.c.number, steps.c.sequence))
    histories = {
        number: decode_history(connection, tenant_id, number, (row[1:] for row in own))
        for number, own in groupby(rows.all(), lambda row: row.number)
    }
    add_versions(connection, tenant_id, histories)
    # An imported case started before its first step here.
    return [
        histories.get(number) or read_history(connection, tenant_id, number, limit=1)[0]
        for number in numbers
    ]


class Durations(Struct, frozen=True):
    count: int = 0
    longest: int = 0
    shortest: int = 0
    total: int = 0


def count_cases(
    connection: Connection, tenant_id: int, specification_ids: list[int], start: int, end: int
) -> tuple[int, dict[str, Durations]]:
    """Counts the cases that started in a period, and by state the durations of those that ended."""
    mine = (cases.c.tenant_id == tenant_id, cases.c.specification_id.in_(specification_ids))
    started = select(func.count()).where(
        *mine, cases.c.state != CaseState.SCHEDULED.value, cases.c.started_at.between(start, end)
    )
    took = cases.c.ended_at - cases.c.started_at
    ended = select(cases.c.state, func.count(), func.max(took), func.min(took), func.sum(took))
    ended = ended.where(*mine, cases.c.ended_at.between(max(start, 1), end), cases.c.started_at > 0)
    rows = connection.execute(ended.group_by(cases.c.state))
    durations = {state: Durations(*map(int, values)) for state, *values in rows}
    return connection.execute(started).scalar_one(), durations
