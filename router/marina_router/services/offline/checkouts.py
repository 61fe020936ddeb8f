"""Partitions that are checked out: who sees them, how they stand, and their revocation."""

import re
from collections.abc import AsyncIterator
from enum import StrEnum

from marina.core.commands import EndReservation
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.core.views import ENDED, Done
from marina.runtime.background import now_ms
from marina.runtime.retry import ignoring_refusals
from marina.store import checkouts
from marina.store.checkouts import Checkout, State
from marina.store.people import Person
from marina_router.routing.router import Tenant
from marina_router.services.cases import run
from marina_router.services.people import organisation_of
from marina_router.services.search import PAGE_SIZE, Page, page_of, position_of

_ID = re.compile("[0-9]{1,15}")


class CheckoutStatus(StrEnum):
    OUT = "out"
    RETURNED = "returned"
    REVOKED = "revoked"
    EXPIRED = "expired"
    CASE_ENDED = "case-ended"


def status_of(checkout: Checkout) -> CheckoutStatus:
    if checkout.state != State.OUT:
        return CheckoutStatus(checkout.state)
    if checkout.case_state in ENDED:
        return CheckoutStatus.CASE_ENDED
    return CheckoutStatus.EXPIRED if checkout.expires_at <= now_ms() else CheckoutStatus.OUT


def why_closed(checkout: Checkout) -> str:
    """Why a check-out can no longer be returned, or nothing."""
    return {
        CheckoutStatus.OUT: "",
        CheckoutStatus.RETURNED: "The work of this check-out has already been returned.",
        CheckoutStatus.REVOKED: "The reservation was revoked.",
        CheckoutStatus.EXPIRED: "The reservation has expired.",
        CheckoutStatus.CASE_ENDED: f"Case {checkout.number} was {checkout.case_state}.",
    }[status_of(checkout)]


async def find_checkout(tenant: Tenant, person: Person | None, checkout_id: str) -> Checkout:
    """Get a check-out by its id.

    A clerk finds only their own. Without a person, the caller has an API key.
    """
    found = None
    if _ID.fullmatch(checkout_id):
        found = await tenant.read(checkouts.read_checkout, int(checkout_id))
    is_shown = found and tenant.shows(found.specification_id)
    if not (found and is_shown) or _own_only(person) not in (None, found.person):
        raise Refusal(Cause.NOT_FOUND, f"There is no check-out {checkout_id}.")
    return found


def _own_only(person: Person | None) -> str | None:
    return person.id if person and not person.administrator else None


async def find_checkouts(
    tenant: Tenant,
    person: Person | None,
    case: int = 0,
    cursor: str = "",
    limit: int = PAGE_SIZE,
    only_kept: bool = False,
) -> Page[Checkout]:
    whose, before = _own_only(person), position_of(cursor)
    rows = await tenant.read(
        checkouts.list_checkouts, whose, case, before, limit + 1, tenant.shown_among(), only_kept
    )
    return page_of(rows, limit, lambda row: (row.created_at, row.id))


async def still_out(tenant: Tenant, person: Person) -> list[Checkout]:
    """The person's newest check-outs that they have yet to return."""
    rows = await tenant.read(checkouts.list_checkouts, person.id, 0, None, PAGE_SIZE)
    return [row for row in rows if status_of(row) is CheckoutStatus.OUT]


async def has_kept_work(tenant: Tenant) -> bool:
    return bool((await find_checkouts(tenant, None, limit=1, only_kept=True)).rows)


async def file_of(tenant: Tenant, checkout: Checkout) -> bytes:
    """The bundle of a check-out, as it was handed out."""
    if bundle := await tenant.read(checkouts.bundle_of, checkout.id):
        return bundle
    raise Refusal(Cause.CONFLICT, "This check-out was interrupted. Revoke it and check out again.")


def file_name(checkout: Checkout) -> str:
    return f"case-{checkout.number}-{checkout.id}.offline"


async def end_reservation(tenant: Tenant, checkout: Checkout, name: str) -> None:
    actor, command = Actor(name, checkout.holder), EndReservation(checkout.holder)
    await run(tenant, checkout.number, actor, command, Done)


async def revoke(tenant: Tenant, checkout: Checkout, name: str) -> None:
    if status_of(checkout) not in (CheckoutStatus.OUT, CheckoutStatus.REVOKED):
        raise Refusal(Cause.CONFLICT, why_closed(checkout))
    await end_reservation(tenant, checkout, name)
    await tenant.router.database.write(checkouts.mark_revoked, tenant.id, checkout.id)


async def unreturned_of(tenant: Tenant, person: Person) -> AsyncIterator[Checkout]:
    """The person's check-outs of which a device may still hold work."""
    before = None
    while rows := await tenant.read(checkouts.list_checkouts, person.id, 0, before, PAGE_SIZE):
        for row in rows:
            if row.state != State.RETURNED:
                yield row
        before = (rows[-1].created_at, rows[-1].id)


async def revoke_all_of(tenant: Tenant, person: Person, name: str) -> None:
    async for row in unreturned_of(tenant, person):
        if status_of(row) is CheckoutStatus.OUT:
            with ignoring_refusals():  # it has just been returned
                await revoke(tenant, row, name)


async def taker_of(tenant: Tenant, checkout: Checkout) -> Person | None:
    """The person who has checked it out, even if they have been removed. None for an API key."""
    if not checkout.person:
        return None
    people = (await organisation_of(tenant)).people
    return people.get(checkout.person) or Person(id=checkout.person, login=checkout.taker)


async def returns_of(tenant: Tenant, checkout: Checkout) -> list[checkouts.Return]:
    return await tenant.read(checkouts.returns_of, checkout.id)
