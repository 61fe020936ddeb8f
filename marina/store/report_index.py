"""The facts that reports count, their totals, and how engines keep both up to date.

They are derived from the steps, so archives leave them out and engines work them out again.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple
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

from marina.core.report_facts import CaseTimes, Fact, Progress, Tally
from marina.core.times import DAY
from marina.store.case_versions import add_versions
from marina.store.cases import IS_SET_ASIDE, of_case
from marina.store.schema import key, number, string, tenant_table, text_key
from marina.store.steps import BARE_STEP_BYTES, HISTORY_COLUMNS, decode_history
from marina.store.tables import cases, steps

# Totals are kept by UTC day and by quarter of an hour, which add up to the days of any time zone.
QUARTER = 900_000
_STEPS_AT_ONCE, _BYTES_AT_ONCE = 1000, 2**20
_SUMMED = attrgetter("took", "due", "late")

CaseKey = tuple[int, int]  # a tenant's id and a case's number

report_facts = tenant_table(
    "report_facts",
    key("number"),
    key("sequence"),
    text_key("kind"),
    string("name"),
    *map(number, ("specification_id", "at", "took", "due", "late")),
    Index("report_facts_by_name", "tenant_id", "kind", "name", "at", "number"),
    sqlite_with_rowid=False,
    info={"transient": True},
)

report_totals = tenant_table(
    "report_totals",
    text_key("kind"),
    key("span"),  # DAY or QUARTER
    key("since"),
    key("specification_id"),
    text_key("name"),
    *map(number, ("size", "took", "due", "late")),
    sqlite_with_rowid=False,
    info={"transient": True},
)

# The step up to which each case is counted, and its `Progress` as JSON.
report_entries = tenant_table(
    "report_entries",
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
    *cases.c[CaseTimes.__struct_fields__], cases.c.sequence, _FROM, _PROGRESS, *HISTORY_COLUMNS
)
_decode_progress = msgspec.json.Decoder(Progress).decode


def count_steps(
    connection: Connection, tenant_id: int, numbers: list[int]
) -> tuple[list[Tally], list[int]]:
    """Counts as many of these cases' new steps as fit in one read.

    It also returns the cases that may have further steps to count.
    """
    given = {"tenant": tenant_id, "numbers": numbers, "most": _STEPS_AT_ONCE}
    fitting, size = 0, 0
    for one in connection.scalars(_SIZES, given).all():
        fitting, size = fitting + (size < _BYTES_AT_ONCE), size + one
    if not fitting:
        return [], []
    most = fitting if size >= _BYTES_AT_ONCE else _STEPS_AT_ONCE
    rows = connection.execute(_STEPS, given | {"most": most}).all()
    by_case = {case: list(own) for case, own in groupby(rows, lambda row: row[0])}
    histories = {
        case: decode_history(connection, tenant_id, case, [r[7:] for r in own if r[11]], False)
        for case, own in by_case.items()
    }
    add_versions(connection, tenant_id, histories)
    rest = sorted(case for case in numbers if case >= rows[-1][0]) if len(rows) == most else []
    tallies = []
    for case, own in by_case.items():
        newest, after, progress, last_read = own[-1][4:8]
        is_cut = rest and own[-1] is rows[-1] and last_read is not None
        tally = Tally(case, after, progress=_decode_progress(progress or "{}"))
        tally.count(CaseTimes(*own[-1][:4]), histories[case], last_read if is_cut else newest)
        tallies.append(tally)
    return tallies, rest


def write_tallies(connection: Connection, tallies: Mapping[int, list[Tally]]) -> set[CaseKey]:
    """Stores each tally that begins where its case's count stands, and returns those cases.

    So a fact is added once, whoever else counts it, and never for a case that is gone. The
    tallies are given by tenant.
    """
    sql = _statements(connection.dialect.name)
    entries = sorted(
        (tenant_id, one.number, one.sequence, _json(one.progress), one.after)
        for tenant_id, own in tallies.items()
        for one in own
    )
    if not entries:
        return set()
    won = {
        (row[0], row[1])
        for row in connection.execute(sql["entries"], {"rows": _json(entries)}).all()
    }
    facts, totals = [], []
    for tenant_id, own in sorted(tallies.items()):
        new = [fact for one in own if (tenant_id, one.number) in won for fact in one.facts]
        facts += [(tenant_id, *astuple(fact)) for fact in new]
        totals += _totals(tenant_id, new, 1)
    if facts:
        connection.execute(sql["facts"], {"rows": _json(facts)})
        connection.execute(sql["totals"], {"rows": _json(totals)})
    return won


def remove_facts(connection: Connection, tenant_id: int, numbers: Sequence[int]) -> None:
    """Takes cases out of the totals. Their rows of `cases` must have been deleted before."""
    theirs = delete(report_facts).filter_by(tenant_id=tenant_id)
    theirs = theirs.where(report_facts.c.number.in_(numbers))
    rows = connection.execute(theirs.returning(*report_facts.c[Fact.__struct_fields__])).all()
    if totals := _totals(tenant_id, (Fact(*row) for row in rows), -1):
        sql = _statements(connection.dialect.name)
        connection.execute(sql["totals"], {"rows": _json(totals)})
        connection.execute(sql["empty"], {"tenant": tenant_id, "rows": _json(totals)})


def _totals(tenant_id: int, facts: Iterable[Fact], sign: int) -> list[tuple[Any, ...]]:
    """Sums facts into rows, in the order in which every writer locks them."""
    by_quarter = defaultdict(list)
    for fact in facts:
        by_quarter[fact.kind, fact.at // QUARTER, fact.specification_id, fact.name].append(fact)
    sums: defaultdict[tuple[str, int, int, int, str], list[int]] = defaultdict(lambda: [0] * 4)
    for (kind, quarter, specification_id, name), alike in by_quarter.items():
        values = (len(alike), *map(sum, zip(*map(_SUMMED, alike), strict=True)))
        for span in (QUARTER, DAY):
            where = (kind, span, quarter * QUARTER // span * span, specification_id, name)
            sums[where] = [old + sign * new for old, new in zip(sums[where], values, strict=True)]
    return [(tenant_id, *where, *values) for where, values in sorted(sums.items())]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _statements(dialect: str) -> Mapping[str, TextClause]:
    """Statements that take their rows as JSON, as those of the search index do."""
    is_postgresql = dialect == "postgresql"

    def cell(at: int, column: Column[Any]) -> str:
        if not is_postgresql:
            return f"json_extract(value, '$[{at}]')"
        return f"value ->> {at}" if type(column.type) is Text else f"CAST(value -> {at} AS bigint)"

    def given(table: Table, *further: Column[Any]) -> str:
        columns = [*table.c, *further]
        # As jsonb, or each cell would parse its row again.
        rows = "jsonb_array_elements(CAST(:rows AS jsonb))"
        rows = rows if is_postgresql else "json_each(:rows)"
        names = ", ".join(one.name for one in columns)
        cells = ", ".join(cell(*one) for one in enumerate(columns))
        return f"WITH given ({names}) AS (SELECT {cells} FROM {rows})"

    def insert(table: Table, *further: Column[Any]) -> str:
        names = ", ".join(one.name for one in table.c)
        return (
            f"{given(table, *further)} INSERT INTO {table.name} ({names}) SELECT {names} FROM given"
        )

    this = "WHERE tenant_id = given.tenant_id AND number = given.number"
    # The first lock keeps a case from being erased before its facts are there to be erased too.
    # The second waits for another engine that is counting the case.
    locks = ("FOR KEY SHARE SKIP LOCKED", "FOR UPDATE") if is_postgresql else ("", "")
    exists = f"(SELECT 1 FROM cases {this} {locks[0]}) = 1"
    counted = f"coalesce((SELECT sequence FROM report_entries {this} {locks[1]}), -1)"
    sums = (f"{n} = report_totals.{n} + excluded.{n}" for n in ("size", "took", "due", "late"))
    place = "kind, span, since, specification_id, name"
    statements = {
        "entries": f"{insert(report_entries, number('previous'))}"
        f" WHERE CASE WHEN {exists} THEN {counted} = previous END"
        " ON CONFLICT (tenant_id, number) DO UPDATE"
        " SET sequence = excluded.sequence, progress = excluded.progress"
        " WHERE (excluded.tenant_id, excluded.number) IN"
        " (SELECT tenant_id, number FROM given WHERE previous >= 0) RETURNING tenant_id, number",
        "facts": insert(report_facts),
        "totals": f"{insert(report_totals)} WHERE true"
        f" ON CONFLICT (tenant_id, {place}) DO UPDATE SET {', '.join(sums)}",
    }
    empty = text(
        f"{given(report_totals)} DELETE FROM report_totals WHERE tenant_id = :tenant"
        f" AND size = 0 AND ({place}) IN (SELECT {place} FROM given)"
    ).bindparams(bindparam("tenant", type_=BigInteger))
    return {name: text(one) for name, one in statements.items()} | {"empty": empty}
