"""Looks for a text in all that Marina stores, whatever tables there are and however it is coded."""

import base64
import contextlib
import io
import re
import zipfile
import zlib

from sqlalchemy import MetaData, select

from marina.core.refusals import Refusal
from marina.store.archive import Kind
from marina.store.backup import header_for, write_backup
from marina.store.transfer import export_tenant

_SEALED = re.compile(rb"gAAAAA[\w-]{40,}=*")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{24,}=*")
_COMPRESSED = re.compile(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]")


def _inside(data, vault):
    """Yields what is sealed, compressed or in base64 anywhere within these bytes."""
    for found in _SEALED.finditer(data):
        with contextlib.suppress(Refusal):
            yield vault.unseal(found[0].decode()).encode()
    for found in _BASE64.finditer(data):
        with contextlib.suppress(ValueError):
            yield base64.b64decode(found[0])
    for found in _COMPRESSED.finditer(data):
        with contextlib.suppress(zlib.error):
            yield zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data[found.start() :])
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())


def holds(data, marker, vault):
    """Whether the bytes hold the marker, in any letter case."""
    found = marker.lower().encode() in data.lower()
    return found or any(holds(inner, marker, vault) for inner in _inside(data, vault))


def _tables_with(connection, marker, vault):
    stored = MetaData()
    stored.reflect(connection, resolve_fks=False)
    return {
        name
        for name, table in stored.tables.items()
        for row in connection.execute(select(table))
        for value in row
        if holds(value if isinstance(value, bytes) else str(value).encode(), marker, vault)
    }


async def traces(fleet, tenant_id, marker):
    """Names the tables that hold the marker, and "export" and "backup" if new ones would."""

    def look(connection):
        files = {"export": io.BytesIO(), "backup": io.BytesIO()}
        export_tenant(connection, tenant_id, fleet.vault, files["export"], fleet.vault, "")
        header = header_for(connection, Kind.BACKUP, {})
        write_backup(connection, files["backup"], header, lambda *_: None)
        found = {name for name, one in files.items() if holds(one.getvalue(), marker, fleet.vault)}
        return found | _tables_with(connection, marker, fleet.vault)

    return await fleet.database.snapshot(look)
