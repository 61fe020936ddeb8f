"""Shows check-outs for offline work."""

from msgspec.structs import asdict

from marina.core.times import as_datetime, as_datetime_or_none
from marina.offline.replica import EnteredForm
from marina.schemas.checkouts import Checkout, CheckoutSummary, EnteredData, ReturnedWork
from marina.store import checkouts as stored
from marina_router.routing.router import Tenant
from marina_router.services.offline import checkouts
from marina_router.services.offline.returns import replay_of
from marina_router.services.representations.cases import CaseDataRenderer


def checkout_summary(checkout: stored.Checkout) -> CheckoutSummary:
    return CheckoutSummary(
        id=str(checkout.id),
        case=str(checkout.number),
        net=checkout.net,
        tasks=checkout.tasks,
        taken_by=checkout.taker,
        state=checkouts.status_of(checkout),
        created_at=as_datetime(checkout.created_at),
        expires_at=as_datetime(checkout.expires_at),
        ended_at=as_datetime_or_none(checkout.ended_at),
        kept=checkout.kept,
    )


async def summary_by_id(tenant: Tenant, checkout_id: int) -> CheckoutSummary | None:
    found = await tenant.read(stored.read_checkout, checkout_id)
    return checkout_summary(found) if found else None


async def show_checkout(tenant: Tenant, checkout: stored.Checkout) -> Checkout:
    renderer = await CaseDataRenderer.of(tenant, checkout.specification_id)
    returns = []
    for made in await tenant.read(stored.returns_of, checkout.id):
        entered = [await _entered(renderer, one) for one in replay_of(made).entered]
        returns.append(
            ReturnedWork(made.digest, as_datetime(made.at), made.refusal or None, entered)
        )
    return Checkout(**asdict(checkout_summary(checkout)), returns=returns)


async def _entered(renderer: CaseDataRenderer, entered: EnteredForm) -> EnteredData:
    gateway = renderer.model.gateways[renderer.model.task(entered.net, entered.task).decomposition]
    data = await renderer.data(gateway.outputs, entered.document)
    return EnteredData(entered.task, as_datetime_or_none(entered.at or 0), data)
