"""The codelets that need a router: for its callback rules, its people, or other cases."""

from marina.core.automation.codelets import (
    LETTER,
    MAIL,
    MEET,
    SEND,
    codelet_name,
    gateway_of,
    is_running,
)
from marina.core.events import ItemChanged, ItemEvent
from marina.core.history import HistoryEvent
from marina.core.model import Specification
from marina.protocol.messages import Deliver
from marina.runtime import tracing
from marina.store.destinations import RELATED_CASES, ROUTER_CODELETS
from marina_router.routing.router import EventSender, Tenant
from marina_router.services import messages
from marina_router.services.codelets import children, http, mail, meetings, people, send
from marina_router.services.codelets.attempts import Attempt

_CODELETS = people.CODELETS | {MAIL: mail.mail, LETTER: mail.letter}


async def _cooperate(
    tenant: Tenant, delivery: Deliver, spec: Specification, history_event: HistoryEvent
) -> None:
    """Handle an event that concerns related cases. It comes in order and at least once."""
    event = history_event.event
    if not isinstance(event, ItemEvent):
        return await children.child_ended(tenant, delivery.number, event)
    if event.item.awaits:
        return await messages.match(tenant, *event.item.awaits)
    attempt = Attempt(tenant, delivery.number, spec, event.item)
    codelet = attempt.gateway.codelet
    model = meetings if codelet == MEET else children
    if isinstance(event, ItemChanged) and is_running(event.item):
        async with attempt.failing_on_refusal():
            await (send.begin if codelet == SEND else model.begin)(attempt)
    elif codelet != SEND:
        await model.abandon(attempt, history_event.at)


async def _run(
    tenant: Tenant, delivery: Deliver, spec: Specification, history_event: HistoryEvent
) -> None:
    """Run a codelet for an engine, which asks again until it has an answer."""
    assert isinstance(history_event.event, ItemEvent)
    attempt = Attempt(tenant, delivery.number, spec, history_event.event.item)
    codelet = codelet_name(gateway_of(spec, attempt.item))
    tracing.describe({"marina.item": f"{delivery.number}{attempt.item.id}"}, f"codelet {codelet}")
    async with attempt.failing_on_refusal():
        if codelet == MEET:
            await meetings.time_out(attempt)
        else:
            await attempt.answer(await _CODELETS.get(codelet, http.call)(attempt))


EVENT_SENDERS: dict[object, EventSender] = {RELATED_CASES: _cooperate, ROUTER_CODELETS: _run}
