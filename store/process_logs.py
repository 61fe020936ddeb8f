"""The histories of many cases at once, for exports and statistics."""

from collections import defaultdict

from msgspec import Struct
from sqlalchemy import Connection, func, select

from store.steps import happenings_of
from store.tables import cases, steps
from workflow.history import Happening
from workflow.views import CaseState


class LoggedCase(Struct):
    number: int
    specification_id: int
    state: str
    started_at: int
    happenings: list[Happening] = []


class CaseChoice(Struct, frozen=True):
    """What is left at its default chooses all."""

    specification_id: int = 0
    number: int = 0
    state: str = ""


def list_logged_cases(
    connection: Connection, tenant_id: int, choice: CaseChoice, after: int, limit: int
) -> list[LoggedCase]:
    """Those that have started, by number, without their happenings."""
    query = select(cases.c.number, cases.c.specification_id, cases.c.state, cases.c.started_at)
    query = query.where(cases.c.tenant_id == tenant_id, cases.c.number > after)
    query = query.where(cases.c.state != CaseState.SCHEDULED.value)
    for name in choice.__struct_fields__:
        if wanted := getattr(choice, name):
            query = query.where(cases.c[name] == wanted)
    rows = connection.execute(query.order_by(cases.c.number).limit(limit))
    return [LoggedCase(*row) for row in rows]


def read_logged_cases(
    connection: Connection, tenant_id: int, choice: CaseChoice, after: int, limit: int
) -> list[LoggedCase]:
    found = list_logged_cases(connection, tenant_id, choice, after, limit)
    query = select(steps.c.number, steps.c.sequence, steps.c.at, steps.c.actor, steps.c.events)
    query = query.where(
        steps.c.tenant_id == tenant_id, steps.c.number.in_([case.number for case in found])
    )
    histories: dict[int, list[Happening]] = defaultdict(list)
    for number, *step in connection.execute(query.order_by(steps.c.number, steps.c.sequence)):
        histories[number] += happenings_of(*step)
    for case in found:
        case.happenings = histories[case.number]
    return found


class Durations(Struct, frozen=True):
    count: int = 0
    longest: int = 0
    shortest: int = 0
    total: int = 0


def count_cases(
    connection: Connection, tenant_id: int, specification_ids: list[int], start: int, end: int
) -> tuple[int, dict[str, Durations]]:
    """How many started in a period, and by state how long those took that ended in it."""
    mine = (cases.c.tenant_id == tenant_id, cases.c.specification_id.in_(specification_ids))
    started = select(func.count()).where(
        *mine, cases.c.state != CaseState.SCHEDULED.value, cases.c.started_at.between(start, end)
    )
    took = cases.c.ended_at - cases.c.started_at
    ended = select(cases.c.state, func.count(), func.max(took), func.min(took), func.sum(took))
    ended = ended.where(*mine, cases.c.ended_at.between(max(start, 1), end), cases.c.started_at > 0)
    rows = connection.execute(ended.group_by(cases.c.state))
    durations = {state: Durations(*map(int, figures)) for state, *figures in rows}
    return connection.execute(started).scalar_one(), durations
