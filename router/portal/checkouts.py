"""Offline work: checking a partition out, returning it, and reading what came back."""

from fastapi import APIRouter, Response

from router.forms import show_values
from router.operations import checkouts
from router.operations.attachments import fetch
from router.operations.checking_out import DEFAULT_HOURS, Departure, depart, new_checkout_id
from router.operations.returning import Kept, Returned, replay_of, take_back
from router.operations.work import open_work
from router.pages import download, text_of
from router.pages.formats import counted
from router.portal.visits import Staff, Visit
from store.checkouts import Checkout, returns_of
from workflow.documents import split_values
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/offline")

_PERIODS = {"12": "12 hours", "24": "1 day", "72": "3 days", "168": "1 week", "720": "30 days"}


async def _list_page(visit: Visit, after: str = "", refusal: Refusal | None = None) -> Response:
    router, tenant = visit.router, visit.tenant
    page = await checkouts.find_checkouts(router, tenant, visit.person, cursor=after)
    rows = [(row, await router.model(tenant, row.specification_id)) for row in page.rows]
    return visit.page(
        "checkouts.html", refusal, rows=rows, cursor=page.cursor, standing=checkouts.standing
    )


@routes.get("")
async def all_checkouts(visit: Staff, after: str = "") -> Response:
    return await _list_page(visit, after)


@routes.post("")
async def return_work(visit: Staff) -> Response:
    try:
        returned = await take_back(visit.router, visit.tenant, visit.person, await visit.file())
    except Kept as kept:
        return visit.redirect(f"/offline/{kept.checkout.id}", error=kept.message)
    except Refusal as refusal:
        return await _list_page(visit, refusal=refusal)
    return visit.redirect(f"/offline/{returned.checkout.id}", _receipt(returned))


def _receipt(returned: Returned) -> str:
    if returned.repeated:
        return "This work had already been returned. Nothing was done twice."
    rest = "" if returned.finished else " The rest is on offer again, with your drafts."
    steps = counted(returned.steps, "completed task")
    return f"Case {returned.checkout.number} has taken your {steps}.{rest}"


async def _departure(visit: Visit, number: int, serial: int) -> Departure:
    router, tenant, person = visit.router, visit.tenant, visit.person
    work = await open_work(router, tenant, person, number, serial)
    return await depart(router, tenant, visit.actor, person, number, work.item.id)


@routes.get("/new/{number:int}/{serial:int}")
async def choose(visit: Staff, number: int, serial: int) -> Response:
    departure = await _departure(visit, number, serial)
    return visit.page(
        "checkout_new.html",
        departure=departure,
        options=await departure.options(),
        periods=_PERIODS.items(),
        default_hours=DEFAULT_HOURS,
    )


@routes.post("/new/{number:int}/{serial:int}")
async def check_out(visit: Staff, number: int, serial: int) -> Response:
    form = await visit.posted()
    if (hours := text_of(form, "hours")) not in _PERIODS:
        raise Refusal(Cause.INVALID, "Choose for how long you need the work.")
    try:
        departure = await _departure(visit, number, serial)
        checkout = await departure.check_out(text_of(form, "exit"), int(hours), new_checkout_id())
    except Refusal as refusal:
        return visit.redirect("/work", error=refusal.message)
    return visit.redirect(f"/offline/{checkout.id}", "The tasks are reserved for you.")


async def _find(visit: Visit, checkout_id: str) -> Checkout:
    return await checkouts.find_checkout(visit.router, visit.tenant, visit.person, checkout_id)


@routes.get("/{checkout_id}")
async def one_checkout(visit: Staff, checkout_id: str) -> Response:
    checkout = await _find(visit, checkout_id)
    spec = await visit.router.model(visit.tenant, checkout.specification_id)
    returns = []
    for made in await visit.router.read(returns_of, visit.tenant.id, checkout.id):
        shown = []
        for one in replay_of(made).entered:
            task = spec.task(one.net, one.task)
            outputs, values = spec.gateways[task.decomposition].outputs, split_values(one.document)
            shown.append((task, one.at, show_values(spec, outputs, values[1])))
        returns.append((made, shown))
    return visit.page(
        "checkout.html",
        checkout=checkout,
        spec=spec,
        standing=checkouts.standing(checkout),
        why_over=checkouts.why_over(checkout),
        file_name=checkouts.file_name(checkout),
        returns=returns,
    )


@routes.get("/{checkout_id}/file")
async def file(visit: Staff, checkout_id: str) -> Response:
    checkout = await _find(visit, checkout_id)
    if over := checkouts.why_over(checkout):
        raise Refusal(Cause.CONFLICT, over)
    content = await checkouts.file_of(visit.router, visit.tenant, checkout)
    return download(checkouts.file_name(checkout), content)


@routes.get("/{checkout_id}/files/{file_id}")
async def attachment(visit: Staff, checkout_id: str, file_id: str) -> Response:
    checkout = await _find(visit, checkout_id)
    returns = await visit.router.read(returns_of, visit.tenant.id, checkout.id)
    seen = " ".join(one.document for made in returns for one in replay_of(made).entered)
    found = await fetch(visit.router, visit.tenant, visit.person, file_id, checkout.number, seen)
    return download(found.name, found.content)


@routes.post("/{checkout_id}/revoke")
async def revoke(visit: Staff, checkout_id: str) -> Response:
    checkout = await _find(visit, checkout_id)
    revoking = checkouts.revoke(visit.router, visit.tenant, checkout, visit.person.login)
    return await visit.attempt(revoking, f"/offline/{checkout.id}", "The tasks are on offer again.")
