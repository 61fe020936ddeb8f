"""Offline work in a browser: the plan that goes to a phone, and the work that comes back."""

import base64
import hmac
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from marina.core.commands import ReadCase
from marina.core.items import ENGINE
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView
from marina.offline.bundle import Bundle, CheckedOutPartition, Work, read_bundle, write_bundle
from marina.offline.phone.plan import plan_for
from marina.runtime.retry import ignoring_refusals
from marina.store import checkouts
from marina.store.checkouts import Checkout
from marina.store.people import Person
from marina.store.secrets import token_digest
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.cases import run
from marina_router.services.offline.check_out import CheckoutCandidate, Option
from marina_router.services.offline.checkouts import (
    CheckoutStatus,
    file_of,
    find_checkout,
    revoke,
    status_of,
    taker_of,
    unreturned_of,
    why_closed,
)
from marina_router.services.offline.returns import Returned, return_bundle
from marina_router.services.people import organisation_of
from marina_router.services.portal_logins import limited_token
from marina_router.services.tenant_keys import lasting_key
from marina_router.services.titles import read_titles

_SECONDS = 20.0
_AT_EACH_END = 8


async def key_of(tenant: Tenant, person: Person) -> str:
    """The key with which a browser encrypts this person's work, in Base64."""
    return base64.b64encode(await lasting_key(tenant, f"offline work of {person.id}")).decode()


async def key_of_removed(tenant: Tenant, person_id: str) -> str:
    """The key with which an administrator's browser sends what a removed person has left in it."""
    if "\0" not in person_id and person_id not in (await organisation_of(tenant)).people:
        removed = Person(id=person_id, login="")
        async for checkout in unreturned_of(tenant, removed):
            await audit.export(tenant, f"/phone/keys/{person_id}", checkout.number)
            return await key_of(tenant, removed)
    raise Refusal(Cause.NOT_FOUND, "No removed person of this id has work to return.")


async def phone_obstacle(candidate: CheckoutCandidate, option: Option) -> str:
    """Why a phone cannot do this partition, or nothing."""
    tenant = candidate.tenant
    try:
        package = await candidate.preview(option.running_partition)
        await tenant.router.sandbox.run(_try_plan, package, tenant=tenant.id, seconds=_SECONDS)
    except Refusal as refusal:
        if refusal.cause in (Cause.UNAVAILABLE, Cause.RATE):
            raise
        return refusal.message
    return ""


def _try_plan(package: CheckedOutPartition) -> None:
    plan_for(package)


async def phone_options(
    candidate: CheckoutCandidate, options: list[Option]
) -> list[tuple[Option, str]]:
    """Those that the caller may take, each with its obstacle for a phone.

    Of a long list it tries the largest and the smallest, since each takes a whole plan.
    """
    free = [one for one in options if not one.obstacle]
    del free[_AT_EACH_END:-_AT_EACH_END]
    return [(one, await phone_obstacle(candidate, one)) for one in free]


async def plan_of(tenant: Tenant, person: Person, checkout: Checkout) -> bytes:
    """The plan for a phone, as JSON."""
    if checkout.person != person.id:
        raise Refusal(Cause.FORBIDDEN, "Somebody else has checked this work out.")
    if closed := why_closed(checkout):
        raise Refusal(Cause.CONFLICT, closed)
    file, about = await file_of(tenant, checkout), await _title(tenant, checkout)
    return await tenant.router.sandbox.run(_plan, file, about, tenant=tenant.id, seconds=_SECONDS)


async def _title(tenant: Tenant, checkout: Checkout) -> str:
    """The title of the first reserved item that has one, or none while its engine is away."""
    with suppress(Refusal):
        case = (await run(tenant, checkout.number, ENGINE, ReadCase(), CaseView)).reply
        reserved = [item.id for item in case.items if item.holder == checkout.holder]
        titles = await read_titles(tenant, checkout.number, reserved)
        return next(filter(None, titles.values()), "")
    return ""


def _plan(file: bytes, about: str) -> bytes:
    return msgspec.json.encode(replace(plan_for(read_bundle(file).checkout), about=about))


async def return_token(tenant: Tenant, person: Person, checkout: Checkout) -> str:
    """Lets a phone return this one check-out when its login has ended, as it will in the field."""
    token = await _current_token(tenant, person, checkout)
    await tenant.router.database.write(
        checkouts.add_token, tenant.id, checkout, token_digest(token)
    )
    return token


async def _current_token(tenant: Tenant, person: Person, checkout: Checkout) -> str:
    return await limited_token(tenant, person, f"return of check-out {checkout.id}")


async def record_tokens(tenant: Tenant, person: Person) -> None:
    """Call it before a removal: a phone may have its token from before these were recorded."""
    async for checkout in unreturned_of(tenant, person):
        with ignoring_refusals():  # its case has just been erased
            await return_token(tenant, person, checkout)


async def holder_of(tenant: Tenant, checkout_id: str, token: str) -> Person:
    """The person whose `return_token` this is.

    One who has been removed can never log in again, so every token that they were given counts.
    Their work is then only kept.
    """
    with ignoring_refusals():
        checkout = await find_checkout(tenant, None, checkout_id)
        if person := (await organisation_of(tenant)).people.get(checkout.person):
            expected = await _current_token(tenant, person, checkout)
            if hmac.compare_digest(token.encode(), expected.encode()):
                return person
        elif token_digest(token) in await tenant.read(checkouts.tokens_of, checkout.id):
            if status_of(checkout) is CheckoutStatus.OUT:  # the removal was cut off
                await revoke(tenant, checkout, checkout.taker)
            if removed := await taker_of(tenant, checkout):
                return removed
    raise Refusal(Cause.UNAUTHENTICATED, "Your login has ended.")


async def return_work(tenant: Tenant, person: Person, checkout: Checkout, work: bytes) -> Returned:
    """Puts a phone's work into the check-out's file, and returns that."""
    file = await file_of(tenant, checkout)
    filled = await tenant.router.sandbox.run(_with, file, work, tenant=tenant.id, seconds=_SECONDS)
    return await return_bundle(tenant, person, filled)


def _with(file: bytes, work: bytes) -> bytes:
    try:
        done = msgspec.json.decode(work, type=Work)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(Cause.INVALID, f"This work is not as Marina sends it: {error}.") from None
    return write_bundle(Bundle(read_bundle(file).checkout, done))
