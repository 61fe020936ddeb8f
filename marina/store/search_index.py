"""The index of cases by content: its tables, and how engines keep it up to date.

It is derived from the cases, so archives leave it out and engines build it again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache
from hashlib import blake2b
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
    Select,
    Text,
    TextClause,
    bindparam,
    case,
    column,
    exists,
    func,
    literal,
    select,
    text,
    tuple_,
)

from marina.core.documents import parse
from marina.core.hidden_variables import searched_variables
from marina.core.kernel.snapshot import RootData
from marina.core.model import Specification
from marina.core.refusals import Refusal
from marina.core.search_terms import terms_of
from marina.core.views import ENDED
from marina.store.cases import HAS_ENDED, IS_OPEN, IS_SET_ASIDE, of_case
from marina.store.jobs import jobs
from marina.store.report_index import IS_UNCOUNTED, CaseKey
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


def entry_of(spec: Specification, data: RootData, sequence: int, indexed: int | None) -> Entry:
    """Finds a case's terms, unless `indexed` is the digest of the same data."""
    shown = searched_variables(spec)
    hashed = blake2b(f"{shown}{data.reference}\0{data.document}".encode(), digest_size=7)
    if (digest := int.from_bytes(hashed.digest())) == indexed:
        return Entry(sequence, digest, None)
    try:
        variables = [one for one in parse(data.document) if one.tag in shown]
    except Refusal:  # such as the empty document of a damaged case
        variables = []
    return Entry(sequence, digest, terms_of(data.reference, variables))


def _of_entry(field: ColumnElement[int]) -> ColumnElement[int]:
    # A subquery, since planners that choose a join's order themselves scan all the entries.
    return select(field).where(of_case(search_entries)).correlate(cases).scalar_subquery()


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


_OF_UNINDEXED = (
    cases.c.number,
    cases.c.specification_id,
    cases.c.sequence,
    _of_entry(search_entries.c.digest),
    case((func.length(cases.c.head) <= SMALL_HEAD, cases.c.head)),
)
_UNINDEXED = select(*_OF_UNINDEXED).where(
    cases.c.tenant_id == bindparam("tenant"),
    cases.c.number.in_(bindparam("numbers", expanding=True)),
    _IS_BEHIND,
    ~IS_SET_ASIDE,
)


def read_unindexed(connection: Connection, tenant_id: int, numbers: list[int]) -> list[Unindexed]:
    """Reads those of these cases that lag. One that kills engines is left alone."""
    rows = connection.execute(_UNINDEXED, {"tenant": tenant_id, "numbers": numbers}).all()
    return [Unindexed(*row) for row in rows]


def read_unindexed_of_tenants(
    connection: Connection, keys: list[CaseKey]
) -> list[tuple[int, Unindexed]]:
    """Like `read_unindexed`, for cases of any tenants. It gives each with its tenant's id."""
    rows = connection.execute(_among(connection.dialect.name), {"entries": _json(keys)}).all()
    return [(row[0], Unindexed(*row[1:])) for row in rows if row[0] is not None]


@cache
def _among(dialect: str) -> Select[*tuple[Any, ...]]:
    given = text(_rows(dialect, "tenant_id", "number")).columns(
        column("tenant_id"), column("number")
    )
    keys = given.subquery("given")
    this = (cases.c.tenant_id == keys.c.tenant_id) & (cases.c.number == keys.c.number)
    # An outer join, so that the planner begins with the keys.
    joined = keys.outerjoin(cases, this & _IS_BEHIND & ~IS_SET_ASIDE)
    return select(cases.c.tenant_id, *_OF_UNINDEXED).select_from(joined)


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


def write_entries(connection: Connection, entries: Mapping[CaseKey, Entry]) -> None:
    """Stores entries, unless a case is gone or has a later one.

    The rows travel as JSON, since a thread that wrote them one by one would hold SQLite's lock
    while it waits for the GIL.
    """
    sql = _statements(connection.dialect.name)

    def run(name: str, **rows: object) -> CursorResult[Any]:
        return connection.execute(sql[name], {key: _json(value) for key, value in rows.items()})

    def cases_from(name: str) -> set[CaseKey]:
        return {(row.tenant_id, row.number) for row in run(name, entries=changed).all()}

    def terms(keys: set[CaseKey]) -> dict[int, dict[int, Collection[str] | None]]:
        by_tenant: dict[int, dict[int, Collection[str] | None]] = defaultdict(dict)
        for tenant_id, number_ in sorted(keys):
            by_tenant[tenant_id][number_] = entries[tenant_id, number_].terms
        return by_tenant

    same: list[Key] = []
    changed: list[Key] = []
    for key_, entry in sorted(entries.items()):
        (same if entry.terms is None else changed).append((*key_, entry.sequence, entry.digest))
    if same:
        run("confirm", entries=same)
    if not changed:
        return
    # Until the commit, nobody else can change the terms of the cases that are claimed.
    claimed = cases_from("claim")
    if again := claimed & cases_from("with_terms"):
        kept = terms(again)
        drops = [{"tenant": id, "terms": _json(own)} for id, own in kept.items()]
        connection.execute(sql["drop"], drops)
        run("add_missing", terms=kept)
    if fresh := claimed - again:
        run("add", terms=terms(fresh))  # a third cheaper than looking for each term first


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _rows(dialect: str, *names: str) -> str:
    """Selects rows of whole numbers from the JSON in `:entries`."""
    if dialect == "postgresql":
        cell, rows = "CAST(value ->> {} AS bigint)", "json_array_elements(CAST(:entries AS json))"
    else:
        cell, rows = "json_extract(value, '$[{}]')", "json_each(:entries)"
    cells = (f"{cell.format(at)} AS {name}" for at, name in enumerate(names))
    return f"SELECT {', '.join(cells)} FROM {rows}"


@cache
def _statements(dialect: str) -> Mapping[str, TextClause]:
    if dialect == "postgresql":
        words = "json_array_elements_text"
        members, among = "json_each(CAST(:terms AS json))", "= ANY(ARRAY({}))"
        # The lock keeps a case from being erased before its terms are there to be erased too.
        lock = "FOR KEY SHARE SKIP LOCKED"
    else:
        words, members, among, lock = "json_each", "json_each(:terms)", "IN ({})", ""
    names = "tenant_id, number, sequence, digest"
    given = f"WITH given AS ({_rows(dialect, *names.split(', '))})"
    this = "tenant_id = given.tenant_id AND number = given.number"
    terms = (
        "(SELECT CAST(tenant.key AS bigint) AS tenant_id, CAST(one.key AS bigint) AS number,"
        f" word.value AS term FROM {members} AS tenant, json_each(tenant.value) AS one,"
        f" {words}(one.value) AS word) AS fresh"
    )
    upsert = (
        f"{given} INSERT INTO search_entries ({names}) SELECT {names} FROM given"
        f" WHERE (SELECT 1 FROM cases WHERE {this} {lock}) = 1"
        " ON CONFLICT (tenant_id, number) DO UPDATE"
        " SET sequence = excluded.sequence, digest = excluded.digest"
        " WHERE search_entries.sequence < excluded.sequence"
    )
    add = (
        "INSERT INTO search_terms (tenant_id, number, term, block)"
        f" SELECT tenant_id, number, term, number / {BLOCK} FROM {terms}"
    )
    statements = {
        "confirm": f"{upsert} AND search_entries.digest = excluded.digest",
        "claim": f"{upsert} RETURNING tenant_id, number",
        "with_terms": f"{given} SELECT tenant_id, number FROM given"
        f" WHERE (SELECT term FROM search_terms WHERE {this} ORDER BY term LIMIT 1) IS NOT NULL",
        "add": add,
        "add_missing": f"{add} WHERE true ON CONFLICT DO NOTHING",
    }
    # For one tenant. With a third level of JSON, PostgreSQL expects too many terms to hash them.
    owners = among.format(f"SELECT CAST(key AS bigint) FROM {members}")
    kept = (
        "SELECT CAST(one.key AS bigint), word.value"
        f" FROM {members} AS one, {words}(one.value) AS word"
    )
    drop = text(
        f"DELETE FROM search_terms WHERE tenant_id = :tenant AND number {owners}"
        f" AND (number, term) NOT IN ({kept})"
    ).bindparams(bindparam("tenant", type_=BigInteger))
    return {name: text(one) for name, one in statements.items()} | {"drop": drop}
