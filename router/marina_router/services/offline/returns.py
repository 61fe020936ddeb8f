"""Takes back offline work: all of it or none, and once. What cannot take effect is kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from marina.core import commands
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.core.times import as_datetime
from marina.core.views import CaseView, Reply
from marina.offline.bundle import Bundle, digest, read_bundle
from marina.offline.replica import EnteredForm, Replay, replay
from marina.runtime.background import now_ms
from marina.store import checkouts
from marina.store.checkouts import MOST_RETURNS, Checkout, Return
from marina.store.people import Person
from marina_router.routing.router import Tenant
from marina_router.services.cases import IdempotentRequest, run
from marina_router.services.offering import until_distributed
from marina_router.services.offline.check_out import four_eyes
from marina_router.services.offline.checkouts import file_of, find_checkout, taker_of, why_closed

_SECONDS = 20.0
_PASSING = (Cause.UNAVAILABLE, Cause.RATE)


@dataclass
class Returned:
    checkout: Checkout
    steps: int
    finished: bool
    repeated: bool


class ReturnRefused(Refusal):
    """The work took no effect, and can be read with its check-out."""

    def __init__(self, checkout: Checkout, reason: str) -> None:
        kept = f"Nothing was changed. What was entered is kept with check-out {checkout.id}."
        super().__init__(Cause.CONFLICT, f"{reason} {kept}")
        self.checkout = checkout


def replay_of(made: Return) -> Replay:
    return msgspec.json.decode(made.replay, type=Replay)


async def return_bundle(tenant: Tenant, person: Person | None, file: bytes) -> Returned:
    """Apply the work in a returned bundle to its case."""
    bundle = await tenant.router.sandbox.run(read_bundle, file, tenant=tenant.id, seconds=_SECONDS)
    checkout, work = await _checkout_of(tenant, person, bundle), bundle.work
    if not work.steps and not work.drafts:
        raise Refusal(
            Cause.INVALID,
            "No work has been done in this file. Is it the copy that `marina offline` ran on?",
        )
    replayed = await tenant.router.sandbox.run(
        replay, bundle.checkout, work, tenant=tenant.id, seconds=_SECONDS
    )
    name, write = digest(work), tenant.router.database.write
    earlier = await tenant.read(checkouts.returns_of, checkout.id)
    if any(one.digest == name and not one.refusal for one in earlier):
        return Returned(checkout, len(work.steps), replayed.finished, repeated=True)
    if sum(one.digest != name for one in earlier) >= MOST_RETURNS:
        raise Refusal(Cause.CONFLICT, f"{MOST_RETURNS} other copies of this file have come back.")
    if files := {id: (one.name, one.content) for id, one in work.files.items()}:
        await write(checkouts.add_returned_files, tenant.id, checkout, files)
    reason = ""
    try:
        await apply_work(tenant, checkout, replayed, request_for(checkout, name))
    except Refusal as refusal:
        if refusal.cause in _PASSING:
            raise
        checkout = await find_checkout(tenant, person, str(checkout.id))
        reason = why_closed(checkout) or refusal.message
    made = Return(name, now_ms(), reason, msgspec.json.encode(replayed))
    await write(checkouts.record_return, tenant.id, checkout, made)
    if reason:
        raise ReturnRefused(checkout, reason)
    checkout = await find_checkout(tenant, person, str(checkout.id))
    return Returned(checkout, len(work.steps), replayed.finished, repeated=False)


async def _checkout_of(tenant: Tenant, person: Person | None, bundle: Bundle) -> Checkout:
    """Find the check-out that a bundle came from.

    The server's own copy is the proof, so no key has to move with a tenant.
    """
    try:
        checkout = await find_checkout(tenant, person, str(bundle.checkout.id))
    except Refusal as refusal:
        if refusal.cause is not Cause.NOT_FOUND:
            raise
        whose = " by you" if person and not person.administrator else ""
        raise Refusal(
            Cause.INVALID,
            f"This file was not checked out here{whose}, or its case has been deleted."
            " `marina offline FILE` still shows what was entered.",
        ) from None
    if read_bundle(await file_of(tenant, checkout)).checkout != bundle.checkout:
        raise Refusal(Cause.INVALID, "The model or data in this file is not what was checked out.")
    return checkout


def request_for(checkout: Checkout, work_digest: str) -> IdempotentRequest:
    return IdempotentRequest(f"offline:{checkout.id}:{work_digest}")


async def apply_work(
    tenant: Tenant,
    checkout: Checkout,
    replayed: Replay,
    once: IdempotentRequest,
    administrator: str = "",
    first: Sequence[commands.AnyCommand] = (),
) -> None:
    """Gives the work to its case in one command, which begins with `first`."""
    performer = checkout.person and f"person:{checkout.person}"
    device = Actor(administrator or checkout.taker, checkout.holder, bool(administrator), performer)
    number, by = checkout.number, administrator and f" by {checkout.taker}"
    spec = await tenant.model(checkout.specification_id)
    # Meanwhile the person may have done a task that bars them from one of these.
    if person := await taker_of(tenant, checkout):
        case = await run(tenant, number, device, commands.ReadCase(detail=False), CaseView)
        tasks = [spec.task(one.net, one.task) for one in replayed.entered]
        if barred := four_eyes(tasks, case.reply, person):
            raise Refusal(Cause.FORBIDDEN, barred)
    rule = commands.FourEyes.CHECKED if checkout.person else commands.FourEyes.REFUSE
    steps = [*first, *(_command(one, rule, by) for one in replayed.entered)]
    steps.append(commands.EndReservation(checkout.holder))
    await run(tenant, number, device, commands.Together(steps), Reply, once)
    await until_distributed(tenant, spec, number)


def _command(entered: EnteredForm, rule: commands.FourEyes, by: str) -> commands.AnyCommand:
    if entered.at is None:
        return commands.SaveDraft(entered.name, msgspec.json.encode(entered.fields).decode())
    time = as_datetime(entered.at)
    note = f"Done offline{by}, at {time:%Y-%m-%d %H:%M} UTC by the device's clock"
    return commands.CompleteItem(
        entered.name, entered.document, start=True, note=note, four_eyes=rule
    )
