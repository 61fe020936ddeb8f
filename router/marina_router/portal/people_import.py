"""Importing people from a file: first a page of what would change, then the import itself."""

import base64
import zlib
from contextlib import suppress

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import to_unicode
from marina.web.pages import text_of
from marina.web.pages.formats import counted
from marina_router.portal.people import list_page
from marina_router.portal.request_context import Administrator, RequestContext
from marina_router.services import people

routes = APIRouter(prefix="/people/import")


@routes.post("")
async def preview(context: Administrator) -> Response:
    try:
        encoding = text_of(await context.posted(), "encoding")
        return await _preview(context, to_unicode(await context.file(), encoding))
    except Refusal as refusal:
        return list_page(context, "", 0, refusal)


async def _preview(
    context: RequestContext, file: bytes, refusal: Refusal | None = None
) -> Response:
    """Show what an import would change.

    The page carries the file on to the next step, encrypted because it may hold passwords.
    """
    shown = await people.preview_file(context.tenant, file)
    packed = base64.b64encode(zlib.compress(file)).decode()
    sealed = context.tenant.router.vault.seal(_label(context) + packed)
    return context.page("people_import.html", refusal, preview=shown, sealed=sealed)


def _label(context: RequestContext) -> str:
    """A prefix for the sealed file, so that no other sealed text passes for it."""
    return f"people of {context.tenant.id}:"


def _unsealed(context: RequestContext, sealed: str) -> bytes:
    with suppress(Refusal, ValueError):
        if (text := context.tenant.router.vault.unseal(sealed)).startswith(_label(context)):
            return zlib.decompress(base64.b64decode(text.removeprefix(_label(context))))
    raise Refusal(Cause.INVALID, "This form is damaged. Choose the file again.")


@routes.post("/confirm")
async def confirm(context: Administrator) -> Response:
    form = await context.posted()
    file, fingerprint = _unsealed(context, text_of(form, "sealed")), text_of(form, "fingerprint")
    try:
        done = await people.import_file(context.tenant, file, fingerprint=fingerprint)
    except Refusal as refusal:
        return await _preview(context, file, refusal)
    notice = f"{counted(done.added, 'person', 'people')} added, {done.updated} updated."
    if done.without_password:
        notice += f" {done.without_password} cannot log in until you give them a password."
    return context.redirect("/people", notice)
