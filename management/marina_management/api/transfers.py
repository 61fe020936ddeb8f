"""Whole tenants as archives. Both ways go through a temporary file, so that a slow caller holds
nothing in the database."""

import contextlib
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from marina.core.refusals import Cause, Refusal
from marina.store.archive import damaged
from marina_management.parameters import Actor, TheOffice, Words
from marina_management.records import Imported
from marina_management.services import transfers

_MEDIA_TYPE = "application/gzip"
_BINARY = {"content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}

routes = APIRouter(tags=["Tenants"])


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


@routes.get("/tenants/{name}/archive", response_class=StreamingResponse, responses={200: _BINARY})
async def export_tenant(management: TheOffice, actor: Actor, name: str) -> StreamingResponse:
    """The tenant as it was at one moment. The archive holds its secrets unencrypted."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(_spool())
        await transfers.export(management, actor, name, file)
        headers = {
            "content-length": str(file.tell()),
            "content-disposition": f'attachment; filename="{name}.marina"',
            "cache-control": "no-store",
        }
        return StreamingResponse(_sent(file, stack.pop_all()), 200, headers, _MEDIA_TYPE)


def _sent(file: IO[bytes], closing: contextlib.ExitStack) -> Iterator[bytes]:
    with closing:
        file.seek(0)
        yield from iter(partial(file.read, 1 << 20), b"")


@routes.post("/imports", status_code=201, openapi_extra={"requestBody": _BINARY})
async def import_tenant(
    management: TheOffice, actor: Actor, request: Request, name: Words = ""
) -> Imported:
    """Under `name`, or else the name it had. `/jobs` shows how far it is."""
    with _spool() as file:
        try:
            async for chunk in request.stream():
                file.write(chunk)
        except ClientDisconnect:
            raise damaged("the upload broke off.") from None
        return await transfers.import_tenant(management, actor, file, name)
