"""Exports a tenant, and imports one wholly or not at all."""

import asyncio
import contextlib
import secrets
from typing import IO

import msgspec
from sqlalchemy import Connection

from marina.runtime.encryption import decrypt, encrypt
from marina.runtime.retry import with_retries
from marina.schemas.management.tenants import Imported
from marina.store import transfer
from marina.store.archive import Kind, Reader, Record, damaged
from marina.store.attached_engines import require_no_attached
from marina.store.audit import record_audit_entry
from marina.store.backup import check_schema
from marina.store.database import DatabaseUnavailable
from marina.store.erasure import mark_removed
from marina.store.jobs import Stage, advance_job
from marina.store.secrets import Vault
from marina.store.storage import count_imported, measure_tenant
from marina.store.tenants import next_revision, revise
from marina.store.transfer import Loader, Origin
from marina_management.context import ManagementContext
from marina_management.services.tenants import settled_tenant, show, tenant_audit_entry

_CASES_AT_ONCE = 1000


async def export(
    management: ManagementContext,
    actor: str,
    name: str,
    file: IO[bytes],
    recipients: list[str],
    passphrase: str,
) -> None:
    """Seals the tenant's secrets with a new key, and encrypts that key for the operator."""
    tenant = await management.database.read(settled_tenant, name)
    await management.database.read(require_no_attached, tenant.id, "exported")
    key = secrets.token_hex()
    encrypted = await asyncio.to_thread(encrypt, key, recipients, passphrase)
    await management.audited_write(
        tenant_audit_entry(actor, "export", name), lambda c: settled_tenant(c, name)
    )
    await management.database.snapshot(
        lambda c: transfer.export_tenant(
            c, settled_tenant(c, name).id, management.vault, file, Vault(key), encrypted
        )
    )


def _check_archive(file: IO[bytes]) -> tuple[Origin, int]:
    """Reads a whole archive, so that a damaged one is refused before anything is written."""
    reader = Reader(file, Kind.TENANT)
    try:
        origin = msgspec.convert(reader.header.about, Origin)
    except msgspec.ValidationError as error:
        raise damaged(error) from None
    return origin, sum(len(frame.rows) for frame in reader)


async def import_tenant(
    management: ManagementContext,
    actor: str,
    file: IO[bytes],
    name: str,
    secret: str = "",
    key: str = "",
    live: bool = False,
) -> Imported:
    """Imports an archive, under the tenant's own name if `name` is empty.

    It takes the archive's `key`, or the `secret` (a passphrase or private key) that decrypts that.
    Unless it is `live`, the tenant is held.
    """
    reader, archive_vault = Reader(file, Kind.TENANT), None
    await management.database.read(check_schema, reader.header)
    if reader.format > 1:
        key = key or await asyncio.to_thread(decrypt, reader.header.encrypted_key, secret)
        archive_vault = Vault(key)
    origin, rows = await asyncio.to_thread(_check_archive, file)
    name, notes = name or origin.name, []
    origin.settings = msgspec.structs.replace(origin.settings, restored=not live)
    if not live:
        notes.append(
            "It is held: no timer fires, and nobody is called or mailed."
            f" Once the original has stopped, run: marina tenants release {name}"
        )
    if origin.settings.engines:
        origin.settings = msgspec.structs.replace(origin.settings, engines=())
        notes.append("It was pinned to engines of the other deployment, and is not pinned here.")
    if origin.settings.sso.issuer:
        notes.append("If its portal has a new address, register that at its sign-on provider.")
    tenant_id = await management.database.write(transfer.begin_import, name, origin, rows)
    loader = Loader(tenant_id, management.vault, archive_vault)

    def complete(connection: Connection) -> None:
        revise(connection, tenant_id)
        loader.complete(connection)
        count_imported(connection, tenant_id, size)
        record_audit_entry(
            connection, tenant_audit_entry(actor, "import", name, cases=loader.loaded["cases"])
        )

    try:
        await _load(management, loader, Reader(file, Kind.TENANT))
        size = await management.database.snapshot(measure_tenant, tenant_id)
        await management.database.write(complete)
    except BaseException:
        with contextlib.suppress(DatabaseUnavailable):  # housekeeping will find it abandoned
            await abandon(management, tenant_id)
        raise
    await place(management, tenant_id)
    if loader.keys_left_out:
        notes.append("Its API keys belong to another tenant here. Rotate its secrets for new ones.")
    return Imported(tenant=await show(management, name), rows=loader.loaded, notes=notes)


async def _load(management: ManagementContext, loader: Loader, reader: Reader) -> None:
    frames = iter(reader)

    def following() -> tuple[str, list[Record]] | None:
        frame = next(frames, None)
        return (frame.table, loader.translate(frame)) if frame else None

    while batch := await asyncio.to_thread(following):
        await management.database.write(loader.load, *batch)


async def abandon(management: ManagementContext, tenant_id: int) -> None:
    """Undoes an import that has not completed."""

    def undo(connection: Connection) -> None:
        next_revision(connection)  # the lock that comes first
        if advance_job(connection, tenant_id, Stage.LOADING, 0):
            mark_removed(connection, tenant_id)

    await management.database.write(undo)
    management.job_added.set()


async def place(management: ManagementContext, tenant_id: int) -> None:
    write, after = management.database.write, 0

    async def place_more() -> int:
        return await write(transfer.place_cases, tenant_id, after, _CASES_AT_ONCE)

    while last := await with_retries(place_more):
        after = last
    await management.until_seen(
        await with_retries(lambda: write(transfer.open_imported, tenant_id))
    )
