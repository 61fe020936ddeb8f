"""The codelets that need a router: for its callback rules, its people, or other cases."""

from engine_api.messages import Deliver
from router.codelets import children, http, meetings, people
from router.codelets.attempts import Attempt
from router.router import Courier, Router
from router.tenants import Tenant
from store.destinations import RELATED_CASES, ROUTER_CODELETS
from workflow.automation.codelets import MEET, codelet_name, gateway_of, is_running
from workflow.events import ItemChanged, ItemEvent
from workflow.history import Happening
from workflow.model import Specification


async def _cooperate(
    router: Router, tenant: Tenant, delivery: Deliver, spec: Specification, happening: Happening
) -> None:
    """From the outbox, so in order and at least once."""
    event = happening.event
    if not isinstance(event, ItemEvent):
        return await children.child_ended(router, tenant, delivery.number, event)
    attempt = Attempt(router, tenant, delivery.number, spec, event.item)
    model = meetings if attempt.gateway.codelet == MEET else children
    if isinstance(event, ItemChanged) and is_running(event.item):
        async with attempt.failing_on_refusal():
            await model.begin(attempt)
    else:
        await model.abandon(attempt, happening.at)


async def _run(
    router: Router, tenant: Tenant, delivery: Deliver, spec: Specification, happening: Happening
) -> None:
    """Straight from an engine, which asks again until it has an answer."""
    assert isinstance(happening.event, ItemEvent)
    attempt = Attempt(router, tenant, delivery.number, spec, happening.event.item)
    codelet = codelet_name(gateway_of(spec, attempt.item))
    async with attempt.failing_on_refusal():
        if codelet == MEET:
            await meetings.time_out(attempt)
        else:
            await attempt.answer(await (people.CODELETS.get(codelet) or http.call)(attempt))


COURIERS: dict[object, Courier] = {RELATED_CASES: _cooperate, ROUTER_CODELETS: _run}
