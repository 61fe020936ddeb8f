"""The editor's routes: the list of drafts, the page of one, and what its script asks for."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.responses import JSONResponse

from marina.core.refusals import Refusal
from marina.web.pages import text_of
from marina_router.portal.editor.preview import render_preview
from marina_router.portal.models import loaded_record, newest_versions
from marina_router.portal.request_context import Administrator, title_of
from marina_router.services.editing import drafts, publishing

_DRAFTS = "/models/drafts"
routes = APIRouter(prefix=_DRAFTS)
Token = Annotated[str, Path(pattern="^[0-9a-f]{1,16}$")]


@routes.get("")
async def overview(context: Administrator) -> Response:
    return context.page(
        "editor_drafts.html",
        drafts=await drafts.all_drafts(context.tenant),
        templates=drafts.TEMPLATES,
        records=newest_versions(context),
    )


@routes.post("/templates/{name}")
async def from_template(context: Administrator, name: str) -> Response:
    token = await drafts.start_from_template(context.tenant, context.person, name)
    return context.redirect(f"{_DRAFTS}/{token}")


@routes.post("/of/{model:int}")
async def from_model(context: Administrator, model: int) -> Response:
    record = loaded_record(context, model)
    token = await drafts.start_from_model(context.tenant, context.person, record)
    converted = "This is the model as text. The version that you publish is laid out anew."
    return context.redirect(f"{_DRAFTS}/{token}", converted * (record.notation != "yaml"))


@routes.get("/{token}")
async def editor(context: Administrator, token: Token) -> Response:
    return context.page("editor.html", draft=await drafts.draft_of(context.tenant, token))


@routes.post("/{token}/save")
async def save(context: Administrator, token: Token) -> Response:
    form = await context.posted()
    fields = (text_of(form, name) for name in ("text", "based_on", "seen", "revision"))
    return JSONResponse(
        {"token": await drafts.save(context.tenant, context.person, token, *fields)}
    )


@routes.post("/{token}/preview")
async def preview(context: Administrator, token: Token) -> Response:
    return await render_preview(context, await context.posted())


@routes.post("/{token}/publish")
async def publish(context: Administrator, token: Token) -> Response:
    form = await context.posted()
    seen, follows = text_of(form, "_revision"), text_of(form, "_follows")
    try:
        record = await publishing.publish(context.tenant, token, seen, follows)
    except Refusal as refusal:
        await drafts.draft_of(context.tenant, token)  # or there is no page to go back to
        return context.redirect(f"{_DRAFTS}/{token}", error=refusal.message)
    notice = f"{title_of(record)} is published as version {record.version}."
    return context.redirect(f"/models/{record.id}", notice)


@routes.post("/{token}/discard")
async def discard(context: Administrator, token: Token) -> Response:
    if await drafts.discard(context.tenant, token, text_of(await context.posted(), "_revision")):
        return context.redirect(_DRAFTS, "The draft is discarded.")
    changed = "The draft was changed elsewhere, so it is kept. This is how it stands."
    return context.redirect(f"{_DRAFTS}/{token}", error=changed)
