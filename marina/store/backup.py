"""A whole deployment in one archive, from either database and into either.

Tables are taken as the database has them, not as this program does, so that a backup made before
an upgrade can be restored after it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import (
    Connection,
    LargeBinary,
    MetaData,
    Select,
    String,
    Table,
    delete,
    func,
    null,
    select,
    update,
)

from marina.core.refusals import Cause, Refusal
from marina.store.archive import (
    Header,
    Kind,
    Reader,
    Record,
    Writer,
    insert_records,
    records_of,
    too_new,
)
from marina.store.fleet import State
from marina.store.migrate import alembic_config, all_tables, applied_revisions, migrate
from marina.store.postgresql_checks import lift_time_limits
from marina.store.schema import DatabaseNow
from marina.store.tables import engines, routers

_BYTES_AT_ONCE = 32 * 1024 * 1024
_ROWS_AT_ONCE = 1000


def header_for(
    connection: Connection, kind: Kind, about: Record, encrypted_key: str = ""
) -> Header:
    schema = sorted(applied_revisions(connection))
    if not schema:
        raise Refusal(Cause.CONFLICT, "This database holds no deployment.")
    now = connection.execute(select(DatabaseNow())).scalar_one()
    return Header(kind, schema, now, about, encrypted_key)


def check_schema(connection: Connection, header: Header) -> None:
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    if unknown := set(header.schema) - {script.revision for script in scripts.walk_revisions()}:
        raise too_new(f"schema {min(unknown)}")


def is_transient(table: Table) -> bool:
    return bool(table.info.get("transient"))


def streamed(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterable[Sequence[Any]]:
    """Yields a query's rows in bounded memory, although one row may take many megabytes."""
    sized = [one for one in query.selected_columns if isinstance(one.type, LargeBinary | String)]
    longest = [func.max(func.length(one)) for one in sized]
    sizes = (
        connection.execute(query.with_only_columns(*longest).order_by(None)).one() if sized else ()
    )
    rows = _BYTES_AT_ONCE // max(1, sum(filter(None, sizes)))
    return connection.execute(query.execution_options(yield_per=min(_ROWS_AT_ONCE, rows + 1)))


def _stored_tables(connection: Connection) -> dict[str, Table]:
    skipped = {name for name, table in all_tables().tables.items() if is_transient(table)}
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name not in {*skipped, "alembic_version"})
    return dict(found.tables)


def write_backup(
    connection: Connection, file: IO[bytes], header: Header, progress: Callable[[int, int], None]
) -> int:
    """Writes all tables, and must run as a snapshot. `progress` gets the rows done and in all."""
    writer = Writer(file, header)
    ours = all_tables().tables  # the database may hold another program's tables too
    tables = [table for name, table in _stored_tables(connection).items() if name in ours]
    total = sum(connection.scalar(select(func.count()).select_from(one)) or 0 for one in tables)
    for table in tables:
        for _ in writer.add(table.name, table.c.keys(), streamed(connection, select(table))):
            progress(writer.counts.total(), total)
    writer.finish()
    return total


def restore_backup(connection: Connection, reader: Reader, progress: Callable[[], None]) -> int:
    """Restores into an empty database, in one transaction. Returns the number of rows."""
    lift_time_limits(connection)
    check_schema(connection, reader.header)
    if applied_revisions(connection):
        raise Refusal(
            Cause.CONFLICT, "This database already holds a deployment. Restore into an empty one."
        )
    for revision in reader.header.schema:
        command.upgrade(alembic_config(connection), revision)
    tables, restored = _stored_tables(connection), {}
    for frame in reader:
        records = records_of(frame, tables.get(frame.table))
        if frame.table not in restored:
            restored[frame.table] = 0
            connection.execute(delete(tables[frame.table]))  # what the migrations put there
        insert_records(connection, tables[frame.table], records)
        restored[frame.table] += len(records)
        progress()
    for name in restored if connection.dialect.name == "postgresql" else ():
        _continue_ids(connection, tables[name])
    migrate(connection)
    _forget_processes(connection)
    return sum(restored.values())


def _continue_ids(connection: Connection, table: Table) -> None:
    if (ids := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, ids.name)
        connection.execute(select(func.setval(sequence, func.max(ids))))


def _forget_processes(connection: Connection) -> None:
    """Clears the original's engines and routers, which may still run under the same key."""
    gone = {"node": "", "address": "", "pid": 0, "heartbeat_at": 0, "figures": null()}
    connection.execute(update(engines).values(gone))
    working = update(engines).where(engines.c.state == State.SERVING)
    connection.execute(working.values(state=State.STARTING))
    connection.execute(update(routers).values(gone | {"state": State.REMOVED}))
