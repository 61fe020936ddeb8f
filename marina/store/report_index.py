"""The facts that reports count, their totals, and how engines keep both up to date.

They are derived from the steps, so archives leave them out and engines work them out again.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Table,
    Text,
    TextClause,
    bindparam,
    delete,
    func,
    select,
    text,
)

from marina.core.report_facts import CaseTimes, Fact, Progress, facts_of
from marina.core.times import DAY
from marina.store.case_versions import add_versions
from marina.store.cases import IS_SET_ASIDE, of_case
from marina.store.schema import key, metadata, number, string
from marina.store.steps import BARE_STEP_BYTES, HISTORY_COLUMNS, decode_history
from marina.store.tables import cases, steps

# Totals are kept by UTC day and by quarter of an hour, which add up to the days of any time zone.
QUARTER = 900_000
_STEPS_AT_ONCE, _BYTES_AT_ONCE = 1000, 2**20

report_facts = Table(
    "report_facts",
    metadata,
    key("tenant_id"),
    key("number"),
    key("sequence"),
    Column("kind", Text, primary_key=True),
    string("name"),
    *map(number, ("specification_id", "at", "took", "due", "late")),
    Index("report_facts_by_name", "tenant_id", "kind", "name", "at", "number"),
    sqlite_with_rowid=False,
    info={"transient": True},
)

report_totals = Table(
    "report_totals",
    metadata,
    key("tenant_id"),
    Column("kind", Text, primary_key=True),
    key("span"),  # DAY or QUARTER
    key("since"),
    key("specification_id"),
    Column("name", Text, primary_key=True),
    *map(number, ("size", "took", "due", "late")),
    sqlite_with_rowid=False,
    info={"transient": True},
)

# The step up to which each case is counted, and its `Progress` as JSON.
report_entries = Table(
    "report_entries",
    metadata,
    key("tenant_id"),
    key("number"),
    number("sequence"),
    string("progress"),
    sqlite_with_rowid=False,
    info={"transient": True},
)

_COUNTED, _PROGRESS = (
    select(column).where(of_case(report_entries)).correlate(cases).scalar_subquery()
    for column in report_entries.c["sequence", "progress"]
)
_FROM = func.coalesce(_COUNTED, -1)
IS_UNCOUNTED = cases.c.sequence > _FROM

_NEW_STEP = of_case(steps) & (steps.c.sequence > _FROM) & (steps.c.sequence <= cases.c.sequence)
# An outer join, so that the planner begins with the cases.
_WITH_STEPS = (
    select()
    .select_from(cases.outerjoin(steps, _NEW_STEP))
    .where(cases.c.tenant_id == bindparam("tenant"), IS_UNCOUNTED, ~IS_SET_ASIDE)
    .where(cases.c.number.in_(bindparam("numbers", expanding=True)))
    .order_by(cases.c.number, steps.c.sequence)
    .limit(bindparam("most"))
)
_SIZES = _WITH_STEPS.add_columns(func.coalesce(BARE_STEP_BYTES, 0))
_STEPS = _WITH_STEPS.add_columns(
    *cases.c[CaseTimes.__struct_fields__], cases.c.sequence, _PROGRESS, *HISTORY_COLUMNS
)
_decode_progress = msgspec.json.Decoder(Progress).decode


class Counted(Struct):
    """What some steps add. With `rest`, those cases may have further steps to count."""

    entries: list[tuple[int, int, str]]  # number, sequence and progress
    facts: list[Fact]
    rest: list[int]


def count_steps(connection: Connection, tenant_id: int, numbers: list[int]) -> Counted:
    """Finds the facts in as many of these cases' new steps as fit in one read."""
    given = {"tenant": tenant_id, "numbers": numbers, "most": _STEPS_AT_ONCE}
    counted, fitting, size = Counted([], [], []), 0, 0
    for one in connection.scalars(_SIZES, given).all():
        fitting, size = fitting + (size < _BYTES_AT_ONCE), size + one
    if not fitting:
        return counted
    most = fitting if size >= _BYTES_AT_ONCE else _STEPS_AT_ONCE
    rows = connection.execute(_STEPS, given | {"most": most}).all()
    by_case = {case: list(own) for case, own in groupby(rows, lambda row: row[0])}
    histories = {
        case: decode_history(connection, tenant_id, case, [r[6:] for r in own if r[10]], False)
        for case, own in by_case.items()
    }
    add_versions(connection, tenant_id, histories)
    if len(rows) == most:
        counted.rest = sorted(case for case in numbers if case >= rows[-1][0])
    for case, own in by_case.items():
        last = own[-1]
        progress = _decode_progress(last[5] or "{}")
        counted.facts += facts_of(CaseTimes(*last[:4]), progress, histories[case])
        is_cut = counted.rest and last is rows[-1] and last[6] is not None
        counted.entries.append((case, last[6] if is_cut else last[4], _json(progress)))
    return counted


def write_counted(connection: Connection, tenant_id: int, counted: Counted) -> bool:
    """Adds facts to the totals, once each, unless their case is gone. Tells if any case got on."""
    sql, tenant = _statements(connection.dialect.name), {"tenant": tenant_id}
    won = set(connection.scalars(sql["entries"], tenant | {"rows": _json(counted.entries)}).all())
    if facts := [fact for fact in counted.facts if fact.number in won]:
        added = connection.execute(sql["facts"], tenant | {"rows": _json(facts)}).all()
        if len(added) < len(facts):  # another engine has counted some meanwhile
            new = set(map(tuple, added))
            facts = [fact for fact in facts if (fact.number, fact.sequence) in new]
        connection.execute(sql["totals"], tenant | {"rows": _json(_totals(facts, 1))})
    return bool(won)


def remove_facts(connection: Connection, tenant_id: int, numbers: Sequence[int]) -> None:
    """Takes cases out of the totals. Their rows of `cases` must have been deleted before."""
    theirs = delete(report_facts).filter_by(tenant_id=tenant_id)
    theirs = theirs.where(report_facts.c.number.in_(numbers))
    rows = connection.execute(theirs.returning(*report_facts.c[Fact.__struct_fields__])).all()
    if totals := _totals((Fact(*row) for row in rows), -1):
        sql = _statements(connection.dialect.name)
        for name in ("totals", "empty"):
            connection.execute(sql[name], {"tenant": tenant_id, "rows": _json(totals)})


def _totals(facts: Iterable[Fact], sign: int) -> list[tuple[Any, ...]]:
    """Sums facts into rows, in the order in which every writer locks them."""
    sums: defaultdict[tuple[str, int, int, int, str], list[int]] = defaultdict(lambda: [0] * 4)
    for fact in facts:
        for span in (QUARTER, DAY):
            one = sums[fact.kind, span, fact.at - fact.at % span, fact.specification_id, fact.name]
            one[0] += sign
            one[1] += sign * fact.took
            one[2] += sign * fact.due
            one[3] += sign * fact.late
    return [(*where, *values) for where, values in sorted(sums.items())]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _statements(dialect: str) -> Mapping[str, TextClause]:
    """Statements that take their rows as JSON, as those of the search index do."""
    is_postgresql = dialect == "postgresql"

    def given(table: Table) -> tuple[str, str]:
        columns = list(table.c)[1:]
        cell = "value ->> {}" if is_postgresql else "json_extract(value, '$[{}]')"
        cells = (f"CAST({cell.format(at)} AS {one.type})" for at, one in enumerate(columns))
        # As jsonb, or each cell would parse its row again.
        rows = "jsonb_array_elements(CAST(:rows AS jsonb))"
        rows = rows if is_postgresql else "json_each(:rows)"
        names = ", ".join(one.name for one in columns)
        return f"WITH given ({names}) AS (SELECT {', '.join(cells)} FROM {rows})", names

    def insert(table: Table, where: str = "true") -> str:
        rows, names = given(table)
        return (
            f"{rows} INSERT INTO {table.name} (tenant_id, {names})"
            f" SELECT :tenant, {names} FROM given WHERE {where}"
            f" ON CONFLICT ({', '.join(one.name for one in table.primary_key)})"
        )

    # The lock keeps a case from being erased before its facts are there to be erased too.
    lock = "FOR KEY SHARE SKIP LOCKED" if is_postgresql else ""
    exists = f"(SELECT 1 FROM cases WHERE tenant_id = :tenant AND number = given.number {lock}) = 1"
    sums = (f"{n} = report_totals.{n} + excluded.{n}" for n in ("size", "took", "due", "late"))
    place = "kind, span, since, specification_id, name"
    statements = {
        "entries": f"{insert(report_entries, exists)} DO UPDATE"
        " SET sequence = excluded.sequence, progress = excluded.progress"
        " WHERE report_entries.sequence < excluded.sequence RETURNING number",
        "facts": f"{insert(report_facts)} DO NOTHING RETURNING number, sequence",
        "totals": f"{insert(report_totals)} DO UPDATE SET {', '.join(sums)}",
        "empty": f"{given(report_totals)[0]} DELETE FROM report_totals WHERE tenant_id = :tenant"
        f" AND size = 0 AND ({place}) IN (SELECT {place} FROM given)",
    }
    tenant = bindparam("tenant", type_=BigInteger)
    return {name: text(one).bindparams(tenant) for name, one in statements.items()}
