"""Importing people from a file: first a page of what would change, then the import itself."""

import base64
import zlib
from contextlib import suppress

from fastapi import APIRouter, Response

from router.operations import people
from router.pages import text_of
from router.pages.formats import counted
from router.portal.people import list_page
from router.portal.visits import Administrator, Visit
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/people/import")


@routes.post("")
async def preview(visit: Administrator) -> Response:
    try:
        return await _preview(visit, await visit.file())
    except Refusal as refusal:
        return list_page(visit, "", 0, refusal)


async def _preview(visit: Visit, file: bytes, refusal: Refusal | None = None) -> Response:
    """The page carries the file on to the next step, encrypted because it may hold passwords."""
    shown = await people.preview_file(visit.router, visit.tenant, file)
    packed = base64.b64encode(zlib.compress(file)).decode()
    sealed = visit.router.vault.seal(_label(visit) + packed)
    return visit.page("people_import.html", refusal, preview=shown, sealed=sealed)


def _label(visit: Visit) -> str:
    """So that no other sealed text passes for this tenant's file."""
    return f"people of {visit.tenant.id}:"


def _unsealed(visit: Visit, sealed: str) -> bytes:
    with suppress(Refusal, ValueError):
        if (text := visit.router.vault.unseal(sealed)).startswith(_label(visit)):
            return zlib.decompress(base64.b64decode(text.removeprefix(_label(visit))))
    raise Refusal(Cause.INVALID, "This form is damaged. Choose the file again.")


@routes.post("/confirm")
async def confirm(visit: Administrator) -> Response:
    form = await visit.posted()
    file, fingerprint = _unsealed(visit, text_of(form, "sealed")), text_of(form, "fingerprint")
    try:
        done = await people.import_file(visit.router, visit.tenant, file, fingerprint=fingerprint)
    except Refusal as refusal:
        return await _preview(visit, file, refusal)
    notice = f"{counted(done.added, 'person', 'people')} added, {done.updated} updated."
    if done.without_password:
        notice += f" {done.without_password} cannot log in until you give them a password."
    return visit.redirect("/people", notice)
