"""What an engine can write in one fenced commit, for both databases.

A `Write` is a statement and one row for it. Rows are plain tuples in the order of the statement's
columns, key first: SQLAlchemy would cost more here than the database does.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import Column, Table

from marina.store import tables
from marina.store.idempotency import idempotency_keys

Row = tuple[Any, ...]


class StaleEpoch(Exception):
    """Another epoch holds the engine. Nothing was committed."""


class RowRejected(Exception):
    """The database refused a row. Nothing was committed."""


class ConstraintConflict(RowRejected):
    """The row was fine, but its key is taken or a ceiling is reached."""


@dataclass(eq=False, frozen=True)
class Statement:
    table: Table
    columns: tuple[Column[Any], ...]
    key_length: int
    on_conflict: str = ""
    deletes: bool = False

    def names(self) -> str:
        return ", ".join(f'"{column.name}"' for column in self.columns)


Write = tuple[Statement, Row]
Batch = dict[Statement, list[Row]]


class CommitChannel(Protocol):
    async def commit(self, batch: Batch) -> None:
        """Commits all rows durably, or raises `StaleEpoch` or `RowRejected` and commits none.

        After any other error the outcome is unknown.
        """

    def close(self) -> None: ...


def _insert(table: Table, action: str = "", columns: int | None = None) -> Statement:
    key = ", ".join(column.name for column in table.primary_key)
    on_conflict = f"ON CONFLICT ({key}) DO {action}" if action else ""
    return Statement(table, tuple(table.columns)[:columns], len(table.primary_key), on_conflict)


def _put(table: Table) -> Statement:
    rest = [column.name for column in table.columns if not column.primary_key]
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in rest)
    return _insert(table, f"UPDATE SET {changes}" if rest else "NOTHING")


def _delete(table: Table) -> Statement:
    return Statement(table, tuple(table.primary_key), len(table.primary_key), deletes=True)


ADD_CASE = _insert(tables.cases)
PUT_CASE = _put(tables.cases)
ADD_STEP = _insert(tables.steps)
ADD_KEY = _insert(idempotency_keys)
ADD_VERSION = _insert(tables.case_versions)
ADD_TEXT = _insert(tables.texts, "NOTHING")
PUT_PART, DROP_PART = _put(tables.case_parts), _delete(tables.case_parts)
PUT_ITEM, DROP_ITEM = _put(tables.items), _delete(tables.items)
PUT_OFFER, DROP_OFFER = _put(tables.offers), _delete(tables.offers)
PUT_INCIDENT, DROP_INCIDENT = _put(tables.incidents), _delete(tables.incidents)
PUT_WAIT, DROP_WAIT = _put(tables.waits), _delete(tables.waits)
PUT_AWAITED_KEY = _put(tables.awaited_keys)
PUT_REFERENCE, DROP_REFERENCE = _put(tables.open_references), _delete(tables.open_references)
ADD_OUTBOX = _insert(tables.outbox, "NOTHING")
PUT_OUTBOX, DROP_OUTBOX = _put(tables.outbox), _delete(tables.outbox)
COUNT_CASES = _insert(
    tables.admissions,
    "UPDATE SET open_cases = admissions.open_cases + excluded.open_cases,"
    " launched = admissions.launched + excluded.launched,"
    " admitted = (excluded.launched = 0"
    " OR admissions.open_cases + excluded.open_cases <= admissions.ceiling)",
    columns=4,
)

# Counters come last, because every engine wants their rows' locks.
STATEMENTS = (
    *(
        ADD_CASE,
        PUT_CASE,
        ADD_STEP,
        ADD_KEY,
        ADD_VERSION,
        ADD_TEXT,
        PUT_PART,
        DROP_PART,
        PUT_ITEM,
        DROP_ITEM,
    ),
    *(
        PUT_OFFER,
        DROP_OFFER,
        PUT_INCIDENT,
        DROP_INCIDENT,
        PUT_WAIT,
        DROP_WAIT,
        PUT_AWAITED_KEY,
        DROP_REFERENCE,
        PUT_REFERENCE,
        ADD_OUTBOX,
        PUT_OUTBOX,
        DROP_OUTBOX,
        COUNT_CASES,
    ),
)


def merge(groups: Iterable[Iterable[Write]]) -> Batch:
    """Reduce writes to at most one per row, so that statements can run in any order."""
    batch: Batch = {statement: [] for statement in STATEMENTS}
    latest: dict[tuple[Table, Row], Write] = {}
    counts: dict[Row, tuple[int, int]] = {}
    for writes in groups:
        for write in writes:
            statement, row = write
            if statement is ADD_STEP or statement is ADD_CASE or statement is ADD_KEY:
                batch[statement].append(row)
            elif statement is COUNT_CASES:
                opened, launched = counts.get(row[:2], (0, 0))
                counts[row[:2]] = (opened + row[2], launched + row[3])
            elif statement is not ADD_OUTBOX:
                latest[statement.table, row[: statement.key_length]] = write
            elif (earlier := latest.setdefault((ADD_OUTBOX.table, row[:3]), write))[
                0
            ] is DROP_OUTBOX:
                latest[ADD_OUTBOX.table, earlier[1]] = (PUT_OUTBOX, row)
    for statement, row in latest.values():
        batch[statement].append(row)
    # Sorted, so that engines lock these rows in one order and cannot deadlock.
    batch[ADD_KEY].sort()
    batch[COUNT_CASES] = sorted(key + count for key, count in counts.items())
    return {statement: rows for statement, rows in batch.items() if rows}
