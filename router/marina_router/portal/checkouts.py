"""Offline work: checking a partition out, returning it, and reading what came back."""

from fastapi import APIRouter, Response

from marina.core.documents import split_values
from marina.core.refusals import Cause, Refusal
from marina.schemas.checkouts import DEFAULT_HOURS
from marina.web.forms import show_values
from marina.web.pages import download, text_of
from marina.web.pages.formats import counted
from marina_router.portal.request_context import Administrator, RequestContext, Staff
from marina_router.services.attachments import fetch
from marina_router.services.offline import checkouts, kept_work
from marina_router.services.offline.check_out import (
    CheckoutCandidate,
    checkout_candidate,
    new_checkout_id,
)
from marina_router.services.offline.phones import phone_obstacle, phone_options
from marina_router.services.offline.returns import Returned, ReturnRefused, replay_of, return_bundle
from marina_router.services.records import Checkout
from marina_router.services.work import open_work

routes = APIRouter(prefix="/offline")

_PERIODS = {"12": "12 hours", "24": "1 day", "72": "3 days", "168": "1 week", "720": "30 days"}


async def _list_page(
    context: RequestContext, after: str = "", refusal: Refusal | None = None, kept: bool = False
) -> Response:
    tenant = context.tenant
    page = await checkouts.find_checkouts(tenant, context.person, cursor=after, only_kept=kept)
    rows = [(row, await tenant.model(row.specification_id)) for row in page.rows]
    return context.page(
        "checkouts.html", refusal, rows=rows, cursor=page.cursor, standing=checkouts.status_of
    )


@routes.get("")
async def all_checkouts(context: Staff, after: str = "", kept: bool = False) -> Response:
    return await _list_page(context, after, kept=kept)


@routes.post("")
async def return_work(context: Staff) -> Response:
    try:
        returned = await return_bundle(context.tenant, context.person, await context.file())
    except ReturnRefused as kept:
        return context.redirect(f"/offline/{kept.checkout.id}", error=kept.message)
    except Refusal as refusal:
        return await _list_page(context, refusal=refusal)
    return context.redirect(f"/offline/{returned.checkout.id}", receipt(returned))


def receipt(returned: Returned) -> str:
    if returned.repeated:
        return "This work had already been returned. Nothing was done twice."
    rest = "" if returned.finished else " The rest is on offer again, with your drafts."
    steps = counted(returned.steps, "completed task")
    return f"Case {returned.checkout.number} has taken your {steps}.{rest}"


async def _candidate(context: RequestContext, number: int, serial: int) -> CheckoutCandidate:
    tenant, person = context.tenant, context.person
    work = await open_work(tenant, person, number, serial)
    return await checkout_candidate(tenant, context.actor, person, number, work.item.id)


@routes.get("/new/{number:int}/{serial:int}")
async def choose(context: Staff, number: int, serial: int) -> Response:
    departure = await _candidate(context, number, serial)
    options = await departure.options()
    return context.page(
        "checkout_new.html",
        departure=departure,
        options=options,
        for_phone=await phone_options(departure, options),
        periods=_PERIODS.items(),
        default_hours=DEFAULT_HOURS,
    )


@routes.post("/new/{number:int}/{serial:int}")
async def check_out(context: Staff, number: int, serial: int) -> Response:
    form = await context.posted()
    if (hours := text_of(form, "hours")) not in _PERIODS:
        raise Refusal(Cause.INVALID, "Choose for how long you need the work.")
    last, to_phone = text_of(form, "exit"), text_of(form, "to") == "phone"
    try:
        departure = await _candidate(context, number, serial)
        if to_phone and (obstacle := await phone_obstacle(departure, await departure.choose(last))):
            raise Refusal(Cause.CONFLICT, obstacle)
        checkout = await departure.check_out(last, int(hours), new_checkout_id())
    except Refusal as refusal:
        return context.redirect("/work", error=refusal.message)
    if to_phone:
        return context.redirect(f"/phone#take/{checkout.id}")
    return context.redirect(f"/offline/{checkout.id}", "The tasks are reserved for you.")


async def _find(context: RequestContext, checkout_id: str) -> Checkout:
    return await checkouts.find_checkout(context.tenant, context.person, checkout_id)


@routes.get("/{checkout_id}")
async def one_checkout(context: Staff, checkout_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    spec = await context.tenant.model(checkout.specification_id)
    returns = []
    for made in await checkouts.returns_of(context.tenant, checkout):
        shown = []
        for one in replay_of(made).entered:
            task = spec.task(one.net, one.task)
            outputs, values = spec.gateways[task.decomposition].outputs, split_values(one.document)
            shown.append((task, one.at, show_values(spec, outputs, values[1])))
        returns.append((made, shown))
    return context.page(
        "checkout.html",
        checkout=checkout,
        spec=spec,
        standing=checkouts.status_of(checkout),
        why_closed=checkouts.why_closed(checkout),
        file_name=checkouts.file_name(checkout),
        returns=returns,
    )


@routes.get("/{checkout_id}/file")
async def file(context: Staff, checkout_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    if over := checkouts.why_closed(checkout):
        raise Refusal(Cause.CONFLICT, over)
    content = await checkouts.file_of(context.tenant, checkout)
    return download(checkouts.file_name(checkout), content)


@routes.get("/{checkout_id}/files/{file_id}")
async def attachment(context: Staff, checkout_id: str, file_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    returns = await checkouts.returns_of(context.tenant, checkout)
    seen = " ".join(one.document for made in returns for one in replay_of(made).entered)
    found = await fetch(context.tenant, context.person, file_id, checkout.number, seen)
    return download(found.name, found.content)


@routes.post("/{checkout_id}/revoke")
async def revoke(context: Staff, checkout_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    revoking = checkouts.revoke(context.tenant, checkout, context.person.login)
    return await context.attempt(
        revoking, f"/offline/{checkout.id}", "The tasks are on offer again."
    )


@routes.post("/{checkout_id}/returns/{return_id}/apply")
async def apply_kept(context: Administrator, checkout_id: str, return_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    applying = kept_work.apply(context.tenant, checkout, return_id, context.person.login)
    return await context.attempt(
        applying, f"/offline/{checkout.id}", "The case has taken the work."
    )


@routes.post("/{checkout_id}/returns/{return_id}/discard")
async def discard_kept(context: Administrator, checkout_id: str, return_id: str) -> Response:
    checkout = await _find(context, checkout_id)
    discarding = kept_work.discard(context.tenant, checkout, return_id)
    return await context.attempt(discarding, f"/offline/{checkout.id}", "The work is discarded.")
