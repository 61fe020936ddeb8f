"""Exports a tenant, and imports one wholly or not at all."""

import asyncio
import contextlib
from typing import IO

import msgspec
from sqlalchemy import Connection

from management.office import Office
from management.operations.tenants import settled_tenant, show, tenant_deed
from management.records import Imported
from router.patience import patiently
from store import transfer
from store.archive import Kind, Reader, Record, damaged
from store.audit import record_deed
from store.backup import check_schema
from store.database import DatabaseUnavailable
from store.erasure import mark_removed
from store.jobs import Stage, advance_job
from store.storage import count_imported, measure_tenant
from store.tenants import next_revision, revise
from store.transfer import Loader, Origin

_CASES_AT_ONCE = 1000


async def export(office: Office, actor: str, name: str, file: IO[bytes]) -> None:
    await office.act(tenant_deed(actor, "export", name), lambda c: settled_tenant(c, name))
    await office.database.snapshot(
        lambda c: transfer.export_tenant(c, settled_tenant(c, name).id, office.vault, file)
    )


def _survey(file: IO[bytes]) -> tuple[Origin, int]:
    """Reads it all, so that a damaged archive is refused before anything is written."""
    reader = Reader(file, Kind.TENANT)
    try:
        origin = msgspec.convert(reader.header.about, Origin)
    except msgspec.ValidationError as error:
        raise damaged(error) from None
    return origin, sum(len(frame.rows) for frame in reader)


async def import_tenant(office: Office, actor: str, file: IO[bytes], name: str) -> Imported:
    """Under its own name if `name` is empty."""
    await office.database.read(check_schema, Reader(file, Kind.TENANT).header)
    origin, rows = await asyncio.to_thread(_survey, file)
    name, notes = name or origin.name, []
    if origin.settings.engines:
        origin.settings = msgspec.structs.replace(origin.settings, engines=())
        notes.append("It was pinned to engines of the other deployment, and is not pinned here.")
    tenant_id = await office.database.write(transfer.begin_import, name, origin, rows)
    loader = Loader(tenant_id, office.vault)

    def complete(connection: Connection) -> None:
        revise(connection, tenant_id)
        loader.complete(connection)
        count_imported(connection, tenant_id, size)
        record_deed(connection, tenant_deed(actor, "import", name, cases=loader.loaded["cases"]))

    try:
        await _load(office, loader, Reader(file, Kind.TENANT))
        size = await office.database.snapshot(measure_tenant, tenant_id)
        await office.database.write(complete)
    except BaseException:
        with contextlib.suppress(DatabaseUnavailable):  # housekeeping will find it abandoned
            await abandon(office, tenant_id)
        raise
    await place(office, tenant_id)
    if loader.keys_left_out:
        notes.append("Its API keys belong to another tenant here. Rotate its secrets for new ones.")
    return Imported(tenant=await show(office, name), rows=loader.loaded, notes=notes)


async def _load(office: Office, loader: Loader, reader: Reader) -> None:
    frames = iter(reader)

    def following() -> tuple[str, list[Record]] | None:
        frame = next(frames, None)
        return (frame.table, loader.translate(frame)) if frame else None

    while batch := await asyncio.to_thread(following):
        await office.database.write(loader.load, *batch)


async def abandon(office: Office, tenant_id: int) -> None:
    """Undoes an import that has not completed."""

    def undo(connection: Connection) -> None:
        next_revision(connection)  # the lock that comes first
        if advance_job(connection, tenant_id, Stage.LOADING, 0):
            mark_removed(connection, tenant_id)

    await office.database.write(undo)
    office.job_added.set()


async def place(office: Office, tenant_id: int) -> None:
    write, after = office.database.write, 0

    async def place_more() -> int:
        return await write(transfer.place_cases, tenant_id, after, _CASES_AT_ONCE)

    while last := await patiently(place_more):
        after = last
    await office.until_seen(await patiently(lambda: write(transfer.open_imported, tenant_id)))
