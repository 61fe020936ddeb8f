"""Keeps a backup and the deployment's key together."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.node.folder import DataFolder, keep_secret
from marina.store.archive import Header, Kind, Reader
from marina.store.backup import header_for, restore_backup, write_backup
from marina.store.connect import open_database
from marina.store.nodes import check_key, initialise_installation
from marina.store.postgresql_checks import check_server
from marina.store.secrets import Vault


def _fingerprint(key: str) -> str:
    return Vault(key).derive("backup").hex()


async def back_up(
    folder: DataFolder,
    url: str,
    file: IO[bytes],
    with_key: bool,
    progress: Callable[[int, int], None],
) -> int:
    url = url or folder.database_url

    def write(connection: Connection) -> int:
        key = folder.key(create=False)
        about = {"key": key if with_key else "", "fingerprint": _fingerprint(key)}
        header = header_for(connection, Kind.BACKUP, about)
        check_key(connection, Vault(key))
        return write_backup(connection, file, header, progress)

    database = open_database(url)
    try:
        if (path := url.removeprefix("sqlite:///")) != url and not Path(path).exists():
            raise Refusal(
                Cause.NOT_FOUND, f"There is no database {path}. Name it with --data or --database."
            )
        return await database.snapshot(write)
    finally:
        await database.close()


def _key_for(folder: DataFolder, header: Header) -> str:
    try:
        key = folder.key(create=False)
    except Refusal:
        if not (key := header.about.get("key", "")):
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


def keep_key_of(file: IO[bytes], folder: DataFolder) -> None:
    """Stores a backup's key in the data folder, which must come before the restore."""
    key = _key_for(folder, Reader(file, Kind.BACKUP).header)
    keep_secret(folder.path / "key", lambda: key)


async def restore_from(
    folder: DataFolder, url: str, file: IO[bytes], progress: Callable[[], None]
) -> int:
    reader = Reader(file, Kind.BACKUP)
    key = _key_for(folder, reader.header)

    def restore(connection: Connection) -> int:
        check_server(connection)
        rows = restore_backup(connection, reader, progress)
        initialise_installation(connection, Vault(key))
        if reader.header.about.get("key"):
            keep_secret(folder.path / "key", lambda: key)  # before the commit that needs it
        return rows

    database = open_database(url or folder.database_url)
    try:
        return await database.write(restore)
    finally:
        await database.close()
