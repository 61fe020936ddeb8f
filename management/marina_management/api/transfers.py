"""Handlers that export and import whole tenants.

Both go through a temporary file, so that a slow caller holds nothing in the database.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from marina.core.refusals import Cause, Refusal
from marina.schemas.management import tenants as schemas
from marina.schemas.management.tenants import Imported, Tenants
from marina.store.archive import damaged
from marina_management.api.routing import Call, Routes
from marina_management.context import ManagementContext
from marina_management.services import transfers

api = Routes("Tenants")


@contextlib.contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise Refusal(
            Cause.UNAVAILABLE,
            f"Management cannot keep the archive in its TMPDIR: {error.strerror}.",
        ) from None


@api.serves(Tenants.export)
async def export_tenant(call: Call, asked: schemas.Export) -> StreamingResponse:
    recipients = [one for one in asked.recipients.split(",") if one.strip()]
    return await archive_response(
        call.management, call.actor, asked.name, recipients, asked.passphrase
    )


async def archive_response(
    management: ManagementContext, actor: str, name: str, recipients: list[str], passphrase: str
) -> StreamingResponse:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(_spool())
        await transfers.export(management, actor, name, file, recipients, passphrase)
        headers = {
            "content-length": str(file.tell()),
            "content-disposition": f'attachment; filename="{name}.marina"',
            "cache-control": "no-store",
        }
        return StreamingResponse(
            _sent(file, stack.pop_all()), 200, headers, Tenants.export.media_type
        )


def _sent(file: IO[bytes], closing: contextlib.ExitStack) -> Iterator[bytes]:
    with closing:
        file.seek(0)
        yield from iter(partial(file.read, 1 << 20), b"")


@api.serves(Tenants.import_archive)
async def import_tenant(call: Call, asked: schemas.Archive) -> Imported:
    with _spool() as file:
        try:
            async for chunk in call.stream():
                file.write(chunk)
        except ClientDisconnect:
            raise damaged("the upload broke off.") from None
        secret = asked.identity or asked.passphrase
        return await transfers.import_tenant(
            call.management, call.actor, file, asked.name, secret, asked.archive_key, asked.live
        )
