"""Replaces the deployment's key while Marina runs, and seals everything anew with it.

The database names the current key by its check. During a rotation it also holds the previous key,
sealed with the new one, so that every process reads both kinds, and a rotation that was cut off
loses nothing. The new key itself reaches the nodes only as a file.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import Column, Connection, select, tuple_, update

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.database import Database
from marina.store.fleet import until_routers_have_seen
from marina.store.migrate import all_tables
from marina.store.nodes import installation, list_nodes, read_key_state
from marina.store.secrets import Vault, is_sealed
from marina.store.tables import tenants
from marina.store.tenants import next_revision

_ROWS_AT_ONCE = 200
_NODES_SECONDS = 5  # a node reports its next key with each heartbeat


async def begin_rotation(database: Database, old: Vault, new: Vault) -> None:
    """Makes `new` the current key, once every running node has it."""
    until = monotonic() + _NODES_SECONDS
    while await database.read(_nodes_without, new):
        if monotonic() >= until:
            break
        await asyncio.sleep(0.2)
    await database.write(_switch, old, new)


def _nodes_without(connection: Connection, new: Vault) -> list[str]:
    running = (node for node in list_nodes(connection) if node.state == "serving")
    return [node.name for node in running if node.next_key_check != new.check]


def _switch(connection: Connection, old: Vault, new: Vault) -> None:
    next_revision(connection)
    state = read_key_state(connection)
    if state.previous_key or state.key_check != old.check:
        raise Refusal(Cause.CONFLICT, "Another rotation has begun meanwhile.")
    if lacking := _nodes_without(connection, new):
        raise Refusal(
            Cause.CONFLICT,
            f"These nodes do not have the next key: {', '.join(lacking)}. Copy the file key.next"
            " beside their key, and run this again. Nothing has changed.",
        )
    policy = connection.execute(select(installation.c.policy)).scalar_one()
    connection.execute(
        update(installation).values(
            key_check=new.check,
            previous_key=new.seal(old.key),
            policy={name: _resealed(value, old, new) for name, value in policy.items()},
        )
    )
    record_audit_entry(connection, AuditEntry("command line", "key.rotate", "deployment"))


def _resealed(value: Any, old: Vault, new: Vault) -> Any:
    with contextlib.suppress(Refusal):
        if isinstance(value, str) and value.isascii():
            return new.seal(old.unseal(value))
    return value


async def finish_rotation(
    database: Database, new: Vault, wait_seconds: float, tell: Callable[[str], None]
) -> int:
    """Seals anew what the previous key sealed, and forgets that key. Returns how many values."""
    previous = (await database.read(read_key_state)).previous_key
    if not previous:
        return 0
    old, count = Vault(new.unseal(previous)), 0
    while True:
        await _until_seen(database, _revise_all)
        found = await _sweep(database, old, new)
        count += found
        if not found and not wait_seconds:
            break
        await _until_seen(database, _revise_all)
        if wait_seconds:  # a request that is under way may still store what it sealed before
            tell(f"Waiting {wait_seconds:g} s for requests that began with the old key.")
            await asyncio.sleep(wait_seconds)
            wait_seconds = 0

    def forget(connection: Connection) -> int:
        revision, same = next_revision(connection), installation.c.previous_key == previous
        connection.execute(update(installation).where(same).values(previous_key=""))
        return revision

    await _until_seen(database, forget)
    return count


def _revise_all(connection: Connection) -> int:
    """Makes routers drop the sealed values that they have cached."""
    revision = next_revision(connection)
    connection.execute(update(tenants).values(revision=revision))
    return revision


async def _until_seen(database: Database, change: Callable[[Connection], int]) -> None:
    revision = await with_retries(lambda: database.write(change))
    await with_retries(lambda: until_routers_have_seen(database, revision))


async def _sweep(database: Database, old: Vault, new: Vault) -> int:
    count = 0
    for table in all_tables().sorted_tables:
        for column in filter(is_sealed, table.c):
            after: Sequence[Any] = ()
            while rows := await with_retries(partial(database.read, _sealed_rows, column, after)):
                after = rows[-1][1:]
                fresh = [(row, _resealed(row[0], old, new)) for row in rows]
                if changes := [(row, value) for row, value in fresh if value != row[0]]:
                    await with_retries(partial(database.write, _replace, column, changes))
                    count += len(changes)
    return count


def _sealed_rows(
    connection: Connection, column: Column[Any], after: Sequence[Any]
) -> list[Sequence[Any]]:
    """The next sealed values, each followed by its row's key."""
    keys = list(column.table.primary_key)
    query = select(column, *keys).where(column != "").order_by(*keys).limit(_ROWS_AT_ONCE)
    return list(connection.execute(query.where(tuple_(*keys) > tuple(after)) if after else query))


def _replace(
    connection: Connection, column: Column[Any], changes: list[tuple[Sequence[Any], str]]
) -> None:
    """Leaves a value that someone has changed since it was read."""
    columns = (column, *column.table.primary_key)
    for row, value in changes:
        same = (one == was for one, was in zip(columns, row, strict=True))
        connection.execute(update(column.table).where(*same).values({column: value}))
