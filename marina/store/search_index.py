"""The index of cases by content: its tables, and how engines keep it up to date.

It is derived from the cases, so archives leave it out and engines build it again.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    CursorResult,
    Index,
    Text,
    TextClause,
    bindparam,
    case,
    exists,
    func,
    literal,
    select,
    text,
    tuple_,
)

from marina.core.views import ENDED
from marina.store.cases import HAS_ENDED, IS_OPEN, IS_SET_ASIDE, of_case
from marina.store.jobs import jobs
from marina.store.report_index import IS_UNCOUNTED
from marina.store.schema import key, number, tenant_table, upsert
from marina.store.tables import case_parts, cases, tenants
from marina.store.tenants import TenantState

BLOCK = 4096  # case numbers. A search reads the newest blocks first, until its page is full.

# What `marina.core.search_terms` finds in each case.
search_terms = tenant_table(
    "search_terms",
    key("number"),
    Column("term", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("block", BigInteger, nullable=False),
    Index("search_terms_by_term", "tenant_id", "block", "term", "number"),
    sqlite_with_rowid=False,
    info={"transient": True},
)

# The step up to which each case is indexed, and a digest of what was indexed.
search_entries = tenant_table(
    "search_entries",
    key("number"),
    number("sequence"),
    number("digest"),
    sqlite_with_rowid=False,
    info={"transient": True},
)

# A tenant has a row once its index is built. The cases that ended before `ended_before` are in it.
search_marks = tenant_table("search_marks", number("ended_before"), info={"transient": True})

SMALL_HEAD = 8192

Key = tuple[int, ...]


class Unindexed(Struct, gc=False):
    """A case that has changed since it was indexed."""

    number: int
    specification_id: int
    sequence: int
    digest: int | None  # of what is in the index
    head: bytes | None  # left out if it is large


class Entry(Struct, gc=False):
    sequence: int
    digest: int
    terms: Collection[str] | None  # None if the index has those of this digest


def _of_entry(column: ColumnElement[int]) -> ColumnElement[int]:
    # A subquery, since planners that choose a join's order themselves scan all the entries.
    return select(column).where(of_case(search_entries)).scalar_subquery()


_IS_BEHIND = func.coalesce(_of_entry(search_entries.c.sequence), -1) < cases.c.sequence


def unbuilt_tenants(connection: Connection) -> list[int]:
    """Lists the tenants that have no complete index, less those that are being imported."""
    query = select(tenants.c.id).where(
        tenants.c.state != TenantState.REMOVED,
        ~exists().where(search_marks.c.tenant_id == tenants.c.id),
        ~exists().where(jobs.c.tenant == tenants.c.id),
    )
    return list(connection.scalars(query))


def read_marks(connection: Connection) -> dict[int, int]:
    return dict(connection.execute(select(*search_marks.c)).all())


def is_built(connection: Connection, tenant_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(search_marks.c.tenant_id == tenant_id))))


def set_mark(connection: Connection, tenant_id: int, ended_before: int) -> None:
    alive = select(tenants.c.id, literal(ended_before, BigInteger))
    alive = alive.where(tenants.c.id == tenant_id, tenants.c.state != TenantState.REMOVED)
    first = upsert(connection.dialect.name, search_marks).from_select(list(search_marks.c), alive)
    changes = {"ended_before": ended_before}
    connection.execute(first.on_conflict_do_update(index_elements=["tenant_id"], set_=changes))


def sweeps(tenant_id: int, engine_id: int | None, ended_from: int | None) -> list["Sweep"]:
    """Returns where cases may lag: among an engine's open ones and those that ended lately.

    Without `ended_from`, that is anywhere. The engine's own cases then come first, so that
    engines share the work.
    """
    mine = cases.c.tenant_id == tenant_id
    if ended_from is None:
        own = (mine, cases.c.engine_id + 0 == engine_id)  # the sum keeps to the primary key
        return [Sweep(where, (cases.c.number,)) for where in (own, (mine,))]
    ended, by_end = (mine, HAS_ENDED, cases.c.ended_at >= ended_from), ("ended_at", "number")
    found = [Sweep((*ended, cases.c.state == one.value), tuple(cases.c[by_end])) for one in ENDED]
    if engine_id is not None:
        found.append(Sweep((mine, cases.c.engine_id == engine_id, IS_OPEN), (cases.c.number,)))
    return found


class Sweep(Struct, frozen=True):
    """A range of one index of the cases, whose last column is the number."""

    where: tuple[ColumnElement[bool], ...]
    order: tuple[ColumnElement[int], ...]


def lagging_cases(
    connection: Connection, sweep: Sweep, after: Key, limit: int
) -> tuple[list[int], Key]:
    """Lists those of a sweep's next cases that lag, and where to go on: () at the end."""
    rest = select(*sweep.order).where(*sweep.where).order_by(*(one.desc() for one in sweep.order))
    if after:
        rest = rest.where(sweep.order[0] <= after[0], tuple_(*sweep.order) < after)
    last = tuple(connection.execute(rest.offset(limit - 1).limit(1)).first() or ())
    if last:
        rest = rest.where(sweep.order[0] >= last[0], tuple_(*sweep.order) >= last)
    return [row[-1] for row in connection.execute(rest.where(_IS_BEHIND | IS_UNCOUNTED))], last


_UNINDEXED = select(
    cases.c.number,
    cases.c.specification_id,
    cases.c.sequence,
    _of_entry(search_entries.c.digest),
    case((func.length(cases.c.head) <= SMALL_HEAD, cases.c.head)),
).where(
    cases.c.tenant_id == bindparam("tenant"),
    cases.c.number.in_(bindparam("numbers", expanding=True)),
    _IS_BEHIND,
    ~IS_SET_ASIDE,
)


def read_unindexed(connection: Connection, tenant_id: int, numbers: list[int]) -> list[Unindexed]:
    """Reads those of these cases that lag. One that kills engines is left alone."""
    rows = connection.execute(_UNINDEXED, {"tenant": tenant_id, "numbers": numbers}).all()
    return [Unindexed(*row) for row in rows]


def read_root_parts(
    connection: Connection, tenant_id: int, number: int, parts_of: Callable[[bytes], list[int]]
) -> tuple[int, int, dict[int, bytes]] | None:
    """Reads a case's specification, sequence, head and some parts. Run it as a snapshot."""
    own = select(cases.c.specification_id, cases.c.sequence, cases.c.head)
    own = own.where(cases.c.tenant_id == tenant_id, cases.c.number == number)
    if not (row := connection.execute(own).first()):
        return None
    rest = select(case_parts.c.part, case_parts.c.body).where(
        case_parts.c.tenant_id == tenant_id,
        case_parts.c.number == number,
        case_parts.c.part.in_(parts_of(row.head)),
    )
    return row.specification_id, row.sequence, {0: row.head} | dict(connection.execute(rest).all())


def write_entries(connection: Connection, tenant_id: int, entries: Mapping[int, Entry]) -> None:
    """Stores entries by case number, unless a case is gone or has a later one.

    The rows travel as JSON, since a thread that wrote them one by one would hold SQLite's lock
    while it waits for the GIL.
    """
    sql = _statements(connection.dialect.name)

    def run(name: str, **rows: object) -> CursorResult[Any]:
        given = {key: _json(value) for key, value in rows.items()}
        return connection.execute(sql[name], {"tenant": tenant_id} | given)

    same: list[Key] = []
    changed: list[Key] = []
    for number_, entry in sorted(entries.items()):
        (same if entry.terms is None else changed).append((number_, entry.sequence, entry.digest))
    if same:
        run("confirm", entries=same)
    if not changed:
        return
    # Until the commit, nobody else can change the terms of the cases that are claimed.
    fresh = {one: entries[one].terms for one in run("claim", entries=changed).scalars().all()}
    with_terms = run("with_terms", entries=changed).scalars().all()
    if again := {one: fresh.pop(one) for one in with_terms if one in fresh}:
        run("drop", terms=again)
        run("add_missing", terms=again)
    if fresh:
        run("add", terms=fresh)  # a third cheaper than looking for each term first


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _statements(dialect: str) -> Mapping[str, TextClause]:
    if dialect == "postgresql":
        cell = "CAST(value ->> {} AS bigint)"
        rows, words = "json_array_elements(CAST(:entries AS json))", "json_array_elements_text"
        by_case, among = "json_each(CAST(:terms AS json))", "= ANY(ARRAY({}))"
        # The lock keeps a case from being erased before its terms are there to be erased too.
        lock = "FOR KEY SHARE SKIP LOCKED"
    else:
        cell = "json_extract(value, '$[{}]')"
        rows, words = "json_each(:entries)", "json_each"
        by_case, among, lock = "json_each(:terms)", "IN ({})", ""
    cells = ", ".join(map(cell.format, range(3)))
    given = f"WITH given (number, sequence, digest) AS (SELECT {cells} FROM {rows})"
    this = "tenant_id = :tenant AND number = given.number"
    owners = among.format(f"SELECT CAST(key AS bigint) FROM {by_case}")
    terms = (
        "SELECT CAST(one.key AS bigint) AS number, word.value AS term"
        f" FROM {by_case} AS one, {words}(one.value) AS word"
    )
    upsert = (
        f"{given} INSERT INTO search_entries (tenant_id, number, sequence, digest)"
        " SELECT :tenant, number, sequence, digest FROM given WHERE {}"
        " ON CONFLICT (tenant_id, number) DO UPDATE"
        " SET sequence = excluded.sequence, digest = excluded.digest"
        " WHERE search_entries.sequence < excluded.sequence"
    )
    exists_ = f"(SELECT 1 FROM cases WHERE {this} {lock}) = 1"
    add = (
        "INSERT INTO search_terms (tenant_id, number, term, block)"
        f" SELECT :tenant, number, term, number / {BLOCK} FROM ({terms}) AS fresh"
    )
    statements = {
        "confirm": upsert.replace("{}", exists_) + " AND search_entries.digest = excluded.digest",
        "claim": upsert.replace("{}", exists_) + " RETURNING number",
        "with_terms": f"{given} SELECT number FROM given"
        f" WHERE (SELECT term FROM search_terms WHERE {this} ORDER BY term LIMIT 1) IS NOT NULL",
        "drop": f"DELETE FROM search_terms WHERE tenant_id = :tenant AND number {owners}"
        f" AND (number, term) NOT IN ({terms})",
        "add": add,
        "add_missing": f"{add} WHERE true ON CONFLICT DO NOTHING",
    }
    tenant = bindparam("tenant", type_=BigInteger)
    return {name: text(one).bindparams(tenant) for name, one in statements.items()}
