"""The offline runner's pages."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount

from marina.core.documents import split_values
from marina.core.items import Item
from marina.core.refusals import Cause, Refusal
from marina.offline.bundle import Fields
from marina.offline.replica import portal_draft
from marina.offline.work_file import WorkFile
from marina.runtime.background import now_ms
from marina.web.forms import Form, readable, show_values, submission_of
from marina.web.forms.labels import task_title
from marina.web.pages import Site, download
from marina.web.pages.idempotency import MemoryFormStore

routes = APIRouter()


def _frame(request: Request) -> dict[str, Any]:
    work_file: WorkFile = request.app.state.work_file
    package, spec = work_file.bundle.checkout, work_file.replica.spec
    return {
        "brand": f"{package.tenant.capitalize()}, offline",
        "language": package.language,
        "package": package,
        "model": spec.name.strip() or readable(spec.uri),
        "expired": package.expires_at <= now_ms(),
    }


_SITE = Site("marina_offline", "marina.offline", "marina.web.forms", frame=_frame)
_SITE.templates.filters["named"] = task_title


def application(work_file: WorkFile, secret: str) -> Starlette:
    """The runner's app, below a path that other pages and other users of this machine cannot guess.

    A cookie would not do: a browser sends it to every port of 127.0.0.1.
    """
    site = _SITE.application()
    site.state.work_file, site.state.form_store = work_file, MemoryFormStore()
    site.include_router(routes)
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return Starlette(routes=[Mount(f"/{secret}", site)], middleware=[hosts])


async def _locked_work_file(request: Request) -> AsyncIterator[WorkFile]:
    work_file: WorkFile = request.app.state.work_file
    async with work_file.turn, _SITE.handling(request):
        yield work_file


AtDesk = Annotated[WorkFile, Depends(_locked_work_file)]


@routes.get("/")
async def overview(request: Request, work_file: AtDesk) -> Response:
    replica, done = work_file.replica, []
    for one in replica.done:
        values = split_values(one.document)[1]
        shown = show_values(replica.spec, replica.gateway(one).outputs, values)
        done.append((replica.task(one), one.at, shown))
    return _SITE.page(request, "overview.html", work_file=work_file, done=done)


def _open_item(work_file: WorkFile, serial: int) -> Item:
    """Finds an open item by serial, so that a form sent twice cannot reach a loop's next round."""
    for item in work_file.replica.open_items:
        if item.serial == serial:
            return item
    raise Refusal(Cause.NOT_FOUND, "This work item is done, or no longer needed.")


def _draft_of(work_file: WorkFile, item: Item) -> Fields | None:
    if item.id in work_file.bundle.work.drafts:
        return work_file.bundle.work.drafts[item.id]
    return portal_draft(item)


def _form_page(request: Request, work_file: WorkFile, item: Item, form: Form) -> Response:
    task, gateway = work_file.replica.task(item), work_file.replica.gateway(item)
    status = 200 if form.is_valid else 422
    return _SITE.page(
        request, "task.html", status, item=item, task=task, gateway=gateway, form=form
    )


@routes.api_route("/work/{serial:int}", methods=["GET", "POST"])
async def fill_in(request: Request, work_file: AtDesk, serial: int) -> Response:
    item = _open_item(work_file, serial)
    submission, draft = await submission_of(request, work_file.attach), _draft_of(work_file, item)
    form = await work_file.run(
        lambda context: work_file.replica.form(item, submission, context, draft)
    )
    if request.method == "GET" or not submission or form.has_conflicts:
        return _form_page(request, work_file, item, form)
    try:
        if submission.action == "submit" and form.is_valid:
            await work_file.complete(item.id, form.fields)
            done = f"{task_title(work_file.replica.task(item))} is complete, and saved in the file."
            return _SITE.redirect(request, "/", done + form.numbers_read)
    except Refusal as refusal:
        form.show_error(refusal)
    try:
        work_file.save_draft(item.id, form.draft)
        form.note_saved()
    except Refusal as refusal:
        form.refusal = form.refusal or refusal
    if submission.action and form.is_valid:
        return _SITE.redirect(request, f"/work/{serial}", "Your draft is saved.")
    return _form_page(request, work_file, item, form)


@routes.get("/files/{file_id:int}")
async def attachment(work_file: AtDesk, file_id: int) -> Response:
    if file := work_file.files.get(file_id):
        return download(file.name, file.content)
    raise Refusal(Cause.NOT_FOUND, "This attachment was too large to take offline.")
