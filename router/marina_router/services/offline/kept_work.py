"""Lets an administrator apply or discard offline work that came back and took no effect."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.items import ENGINE, FINISHED, UNFINISHED
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView
from marina.offline.bundle import read_bundle
from marina.offline.running_partitions import tasks_around
from marina.runtime.background import now_ms
from marina.store import checkouts
from marina.store.checkouts import Checkout, Return
from marina.store.steps import first_reply
from marina_router.routing.router import Tenant
from marina_router.services.cases import run
from marina_router.services.offline.checkouts import (
    CheckoutStatus,
    file_of,
    find_checkout,
    returns_of,
    status_of,
    why_closed,
)
from marina_router.services.offline.returns import Returned, apply_work, replay_of, request_for

_RESERVED_MS = 3_600_000  # the same command ends the reservation
_GONE_ON = "The case has gone on since this work was checked out, so it no longer fits."


async def _find(tenant: Tenant, checkout: Checkout, digest: str) -> Return:
    for made in await returns_of(tenant, checkout):
        if made.digest == digest:
            return made
    raise Refusal(Cause.NOT_FOUND, f"Check-out {checkout.id} has no such returned work.")


async def apply(tenant: Tenant, checkout: Checkout, digest: str, administrator: str) -> Returned:
    made = await _find(tenant, checkout, digest)
    replayed, once = replay_of(made), request_for(checkout, digest)
    if made.refusal:
        if not await tenant.read(first_reply, checkout.number, once.request_id):
            if status_of(checkout) is CheckoutStatus.RETURNED:
                raise Refusal(Cause.CONFLICT, why_closed(checkout))
            first = await _reserving_again(tenant, checkout)
            await apply_work(tenant, checkout, replayed, once, administrator, first)
        applied = replace(made, refusal="", at=now_ms())
        await tenant.router.database.write(checkouts.record_return, tenant.id, checkout, applied)
    steps = sum(one.at is not None for one in replayed.entered)
    checkout = await find_checkout(tenant, None, str(checkout.id))
    return Returned(checkout, steps, replayed.finished, repeated=not made.refusal)


async def _reserving_again(tenant: Tenant, checkout: Checkout) -> list[commands.AnyCommand]:
    """The commands that take the tasks back, if the very items that went offline are still open."""
    taken = read_bundle(await file_of(tenant, checkout)).checkout.items
    case = (await run(tenant, checkout.number, ENGINE, commands.ReadCase(), CaseView)).reply
    still_open = {item.serial: item for item in case.items if item.status not in FINISHED}
    wanted = [item for item in taken if item.status in UNFINISHED]
    if any(item.serial not in still_open for item in wanted):
        raise Refusal(Cause.CONFLICT, _GONE_ON)
    # In the file, the partition's net is the root.
    path = still_open[wanted[0].serial].path.removesuffix(wanted[0].path)
    releases = (
        commands.ReleaseItem(item.id)
        for item in case.items
        if item.holder and item.status in UNFINISHED
        if any(
            net.path == path and task in checkout.tasks for net, task in tasks_around(case, item)
        )
    )
    return [*releases, commands.Reserve(tuple(checkout.tasks), now_ms() + _RESERVED_MS, path)]


async def discard(tenant: Tenant, checkout: Checkout, digest: str) -> None:
    made, write = await _find(tenant, checkout, digest), tenant.router.database.write
    if not await write(checkouts.discard_return, tenant.id, checkout, made.digest):
        raise Refusal(Cause.CONFLICT, "This work has taken effect, so it stays with its check-out.")
