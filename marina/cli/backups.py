"""Keeps a backup and the deployment's key together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, inspect

from marina.core.refusals import Cause, Refusal
from marina.node.folder import DataFolder, keep_secret
from marina.runtime.encryption import decrypt
from marina.store.archive import Header, Kind, Reader
from marina.store.backup import header_for, restore_backup, write_backup
from marina.store.connect import open_database
from marina.store.database import Database
from marina.store.holds import mark_restored
from marina.store.nodes import check_key, initialise_installation, read_key_state, set_previous_key
from marina.store.postgresql_checks import check_server
from marina.store.secrets import Vault


def _fingerprint(key: str) -> str:
    return Vault(key).derive("backup").hex()


@asynccontextmanager
async def existing_database(url: str) -> AsyncIterator[Database]:
    if (path := url.removeprefix("sqlite:///")) != url and not Path(path).exists():
        raise Refusal(
            Cause.NOT_FOUND, f"There is no database {path}. Name it with --data or --database."
        )
    database = open_database(url)
    try:
        yield database
    finally:
        await database.close()


async def back_up(
    folder: DataFolder,
    url: str,
    file: IO[bytes],
    encrypt: Callable[[str], str] | None,
    progress: Callable[[int, int], None],
) -> int:
    """`encrypt` encrypts the deployment's key. Without it the key is left out."""

    def write(connection: Connection) -> int:
        vault = Vault(folder.key(create=False), folder.keys)
        header = header_for(connection, Kind.BACKUP, {})
        check_key(connection, vault)
        header.about["fingerprint"] = _fingerprint(vault.key)
        # A database from before an upgrade may lack the column.
        if any(
            one["name"] == "previous_key" for one in inspect(connection).get_columns("installation")
        ):
            header.about["previous_key"] = read_key_state(connection).previous_key
        header.encrypted_key = encrypt(vault.key) if encrypt else ""
        return write_backup(connection, file, header, progress)

    async with existing_database(url or folder.database_url) as database:
        return await database.snapshot(write)


def _key_for(folder: DataFolder, header: Header, ask_secret: Callable[[], str]) -> str:
    """The key that is at hand, or else the backup's. Only that needs the passphrase."""
    try:
        key = folder.key(create=False)
    except Refusal:
        if header.encrypted_key:
            key = decrypt(header.encrypted_key, ask_secret())
        elif not (key := header.about.get("key", "")):  # format 1
            raise Refusal(
                Cause.INVALID, "This backup was made without its key. Set MARINA_KEY to that key."
            ) from None
    if _fingerprint(key) != header.about.get("fingerprint"):
        raise Refusal(
            Cause.CONFLICT,
            f"The backup belongs to another key than MARINA_KEY or the one in {folder.path}."
            " Restore into a new data folder, with MARINA_KEY unset or set to the backup's key.",
        )
    return key


def keep_key_of(file: IO[bytes], folder: DataFolder, ask_secret: Callable[[], str]) -> None:
    """Stores a backup's key in the data folder, which must come before the restore."""
    key = _key_for(folder, Reader(file, Kind.BACKUP).header, ask_secret)
    keep_secret(folder.path / "key", lambda: key)


async def restore_from(
    folder: DataFolder,
    url: str,
    file: IO[bytes],
    progress: Callable[[], None],
    ask_secret: Callable[[], str] = str,
    live: bool = False,
) -> int:
    """Unless it is `live`, every tenant is held."""
    reader = Reader(file, Kind.BACKUP)
    key = _key_for(folder, reader.header, ask_secret)

    def restore(connection: Connection) -> int:
        check_server(connection)
        rows = restore_backup(connection, reader, progress)
        mark_restored(connection, not live)
        initialise_installation(connection, Vault(key))
        set_previous_key(connection, reader.header.about.get("previous_key", ""))
        if reader.header.encrypted_key or reader.header.about.get("key"):
            keep_secret(folder.path / "key", lambda: key)  # before the commit that needs it
        return rows

    database = open_database(url or folder.database_url)
    try:
        return await database.write(restore)
    finally:
        await database.close()
