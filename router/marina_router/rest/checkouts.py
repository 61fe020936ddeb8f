"""Handlers for offline work."""

from fastapi import Response

from marina.core.refusals import Cause, Refusal
from marina.schemas.checkouts import (
    Checkout,
    CheckoutOption,
    CheckoutRequest,
    Checkouts,
    CheckoutSearch,
    CheckoutSummary,
    ForPerson,
    OfCheckout,
    OfReturn,
    Receipt,
)
from marina.schemas.fields import Listing, Page, Upload
from marina.web.pages import download
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services.cases import split_item_id, whole_case
from marina_router.services.offline import checkouts, kept_work
from marina_router.services.offline.check_out import (
    CheckoutCandidate,
    checkout_candidate,
    new_checkout_id,
)
from marina_router.services.offline.checkouts import find_checkout
from marina_router.services.offline.returns import return_bundle
from marina_router.services.people import organisation_of
from marina_router.services.representations.checkouts import (
    checkout_summary,
    show_checkout,
    summary_by_id,
)

api = Routes("Offline work")


async def _candidate(call: Call, asked: ForPerson) -> CheckoutCandidate:
    person = (await organisation_of(call.tenant)).person(asked.person) if asked.person else None
    if asked.person and person is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no person {asked.person}.")
    return await checkout_candidate(call.tenant, call.actor, person, *split_item_id(asked.item))


@api.serves(Checkouts.options)
async def list_checkout_options(call: Call, asked: ForPerson) -> Listing[CheckoutOption]:
    shown = []
    for option in await (await _candidate(call, asked)).options():
        one = option.running_partition.partition
        shown.append(CheckoutOption(one.net, [*one.tasks], one.exit, option.obstacle or None))
    return Listing(shown)


@api.serves(Checkouts.take)
async def check_out(call: Call, asked: CheckoutRequest) -> CheckoutSummary:
    checkout_id = new_checkout_id(call.once())
    if earlier := await summary_by_id(call.tenant, checkout_id):
        return earlier
    candidate = await _candidate(call, asked)
    return checkout_summary(await candidate.check_out(asked.exit, asked.hours, checkout_id))


@api.serves(Checkouts.search)
async def list_checkouts(call: Call, asked: CheckoutSearch) -> Page[CheckoutSummary]:
    case, paging = whole_case(str(asked.case)) if asked.case else 0, call.paging
    page = await checkouts.find_checkouts(
        call.tenant, None, case, paging.cursor, paging.limit, asked.kept
    )
    return Page([checkout_summary(row) for row in page.rows], page.cursor or None)


@api.serves(Checkouts.give_back)
async def return_work(call: Call, _: Upload) -> Receipt:
    back = await return_bundle(call.tenant, None, await call.body())
    return Receipt(checkout_summary(back.checkout), back.steps, back.finished, back.repeated)


@api.serves(Checkouts.get)
async def get_checkout(call: Call, asked: OfCheckout) -> Checkout:
    return await show_checkout(call.tenant, await find_checkout(call.tenant, None, asked.checkout))


@api.serves(Checkouts.download)
async def get_checkout_file(call: Call, asked: OfCheckout) -> Response:
    checkout = await find_checkout(call.tenant, None, asked.checkout)
    return download(checkouts.file_name(checkout), await checkouts.file_of(call.tenant, checkout))


@api.serves(Checkouts.revoke)
async def revoke_checkout(call: Call, asked: OfCheckout) -> CheckoutSummary:
    checkout = await find_checkout(call.tenant, None, asked.checkout)
    await checkouts.revoke(call.tenant, checkout, call.key.name)
    return checkout_summary(await find_checkout(call.tenant, None, asked.checkout))


@api.serves(Checkouts.apply)
async def apply_kept_work(call: Call, asked: OfReturn) -> Receipt:
    checkout = await find_checkout(call.tenant, None, asked.checkout)
    back = await kept_work.apply(call.tenant, checkout, asked.returned, call.key.name)
    return Receipt(checkout_summary(back.checkout), back.steps, back.finished, back.repeated)


@api.serves(Checkouts.discard)
async def discard_kept_work(call: Call, asked: OfReturn) -> None:
    checkout = await find_checkout(call.tenant, None, asked.checkout)
    await kept_work.discard(call.tenant, checkout, asked.returned)
