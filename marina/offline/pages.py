"""The offline runner's pages."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount

from engine_api.running import now_ms
from marina.offline.desk import Desk
from router.forms import Form, readable, show_values, submission_of
from router.offline.bundle import Fields
from router.pages import Site, download
from router.pages.repeats import MemoryFormStore
from workflow.documents import split_values
from workflow.items import Item
from workflow.model import Task
from workflow.refusals import Cause, Refusal

routes = APIRouter()


def _frame(request: Request) -> dict[str, Any]:
    desk: Desk = request.app.state.desk
    package, spec = desk.bundle.checkout, desk.replica.spec
    return {
        "brand": f"{package.tenant.capitalize()}, offline",
        "package": package,
        "model": spec.name.strip() or readable(spec.uri),
        "expired": package.expires_at <= now_ms(),
    }


def _title(task: Task) -> str:
    return task.name.strip() or readable(task.id)


_SITE = Site("marina_offline", "marina.offline", "router.forms", frame=_frame)
_SITE.templates.filters["named"] = _title


def application(desk: Desk, secret: str) -> Starlette:
    """All is below a path that other pages and other users of this machine cannot guess.

    A cookie would not do: a browser sends it to every port of 127.0.0.1.
    """
    site = _SITE.application()
    site.state.desk, site.state.form_store = desk, MemoryFormStore()
    site.include_router(routes)
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return Starlette(routes=[Mount(f"/{secret}", site)], middleware=[hosts])


async def _in_turn(request: Request) -> AsyncIterator[Desk]:
    desk: Desk = request.app.state.desk
    async with desk.turn, _SITE.handling(request):
        yield desk


AtDesk = Annotated[Desk, Depends(_in_turn)]


@routes.get("/")
async def overview(request: Request, desk: AtDesk) -> Response:
    replica, done = desk.replica, []
    for one in replica.done:
        values = split_values(one.document)[1]
        shown = show_values(replica.spec, replica.gateway(one).outputs, values)
        done.append((replica.task(one), one.at, shown))
    return _SITE.page(request, "overview.html", desk=desk, done=done)


def _open_item(desk: Desk, serial: int) -> Item:
    """By serial, so that a form that is sent twice cannot reach the next round of a loop."""
    for item in desk.replica.open_items:
        if item.serial == serial:
            return item
    raise Refusal(Cause.NOT_FOUND, "This work item is done, or no longer needed.")


def _draft_of(desk: Desk, item: Item) -> Fields | None:
    if item.id in desk.bundle.work.drafts:
        return desk.bundle.work.drafts[item.id]
    with suppress(msgspec.DecodeError):  # one that was begun in the portal
        return msgspec.json.decode(item.draft or "", type=Fields)
    return None


def _form_page(request: Request, desk: Desk, item: Item, form: Form) -> Response:
    task, gateway = desk.replica.task(item), desk.replica.gateway(item)
    status = 200 if form.is_sound else 422
    return _SITE.page(
        request, "task.html", status, item=item, task=task, gateway=gateway, form=form
    )


@routes.api_route("/work/{serial:int}", methods=["GET", "POST"])
async def fill_in(request: Request, desk: AtDesk, serial: int) -> Response:
    item = _open_item(desk, serial)
    submission, draft = await submission_of(request, desk.attach), _draft_of(desk, item)
    form = await desk.run(lambda world: desk.replica.form(item, submission, world, draft))
    if request.method == "GET" or not submission or form.has_conflicts:
        return _form_page(request, desk, item, form)
    try:
        if submission.action == "submit" and form.is_sound:
            await desk.complete(item.id, form.fields)
            done = f"{_title(desk.replica.task(item))} is complete, and saved in the file."
            return _SITE.redirect(request, "/", done + form.numbers_read)
    except Refusal as refusal:
        form.blame(refusal)
    try:
        desk.save_draft(item.id, form.draft)
        form.note_saved()
    except Refusal as refusal:
        form.refusal = form.refusal or refusal
    if submission.action and form.is_sound:
        return _SITE.redirect(request, f"/work/{serial}", "Your draft is saved.")
    return _form_page(request, desk, item, form)


@routes.get("/files/{file_id:int}")
async def attachment(desk: AtDesk, file_id: int) -> Response:
    if file := desk.files.get(file_id):
        return download(file.name, file.content)
    raise Refusal(Cause.NOT_FOUND, "This attachment was too large to take offline.")
