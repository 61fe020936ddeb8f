"""Shows a case's events, for its history and for webhooks."""

from typing import Any

from msgspec.structs import replace

from marina.core import events, items
from marina.core.events import AnyEvent
from marina.core.history import HistoryEvent, author_of, ended_unstarted
from marina.core.times import as_datetime, as_datetime_or_none
from marina.schemas.events import Event, EventType
from marina.schemas.items import MessageAddress
from marina_router.services.people import organisation_of
from marina_router.services.representations.cases import (
    STATUS_NAMES,
    CaseDataRenderer,
    show_incident,
)

Members = dict[str, Any]


async def show_event(renderer: CaseDataRenderer, number: int, history_event: HistoryEvent) -> Event:
    event = history_event.event
    actor, person = author_of(history_event)
    if person:
        actor = (await organisation_of(renderer.tenant)).logged_name(actor, person)
    shown: Members = {
        "type": EventType[type(event).__name__],
        "case": str(number),
        "specification": renderer.name,
        "sequence": history_event.sequence,
        "at": as_datetime(history_event.at),
        "actor": actor,
    }
    if person:
        shown["person"] = person
    if isinstance(event, events.ItemEvent | events.DeadlineEvent) and event.item:
        shown["item"] = await renderer.item(number, event.item, history_event.at)
    if isinstance(event, events.ItemEvent):
        await _add_item(shown, renderer, event)
        if ended_unstarted(history_event):
            shown["item"] = replace(shown["item"], started_at=None, started_by=None)
            shown["old_status"] = STATUS_NAMES[items.Status.FIRED]
        elif person and event.item.started_by == history_event.actor:
            shown["item"] = replace(shown["item"], started_by=actor)
    elif isinstance(event, events.DeadlineEvent):
        _add_deadline(shown, number, event)
    else:
        await _add_case(shown, renderer, number, event)
    return Event(**shown)


async def _add_item(shown: Members, renderer: CaseDataRenderer, event: events.ItemEvent) -> None:
    if isinstance(event, events.ItemFailed):
        shown["note"] = event.reason
    elif isinstance(event, events.MessageReceived):
        shown["message"] = MessageAddress(event.name, event.key)
        shown["sender"] = event.sender or None
    elif isinstance(event, events.ErrorThrown):
        shown["error"], shown["note"] = event.error, event.message or None
        shown["caught_by"] = event.caught_by or None
    elif isinstance(event, events.ItemDataUpdated) and event.previous:
        shown["previous"] = await renderer.item_data(event.item, event.previous)
    elif isinstance(event, events.ItemChanged):
        shown["old_status"] = STATUS_NAMES[event.old]
        if event.output is not None:
            shown["output"] = await renderer.item_data(event.item, event.output, output=True)
        if event.note:
            shown["note"] = event.note


def _add_deadline(shown: Members, number: int, event: events.DeadlineEvent) -> None:
    shown["due_at"] = as_datetime_or_none(event.due_at)
    if event.subject:
        path, _, task = event.subject.partition(":")
        shown["instance"], shown["tasks"] = f"{number}{path}", [task]
    if isinstance(event, events.DeadlinePassed):
        shown["times"], shown["escalated_to"] = event.times, event.escalated_to or None
    elif isinstance(event, events.DeadlineMoved):
        shown["previous_due_at"] = as_datetime_or_none(event.previous)


async def _add_case(
    shown: Members, renderer: CaseDataRenderer, number: int, event: AnyEvent
) -> None:
    model = renderer.model
    match event:
        case events.CaseScheduled():
            shown["start_at"] = as_datetime(event.start_at)
        case events.CaseStarted():
            shown["data"] = await renderer.data(model.root.variables, event.data)
        case events.CaseCompleted():
            shown["data"] = await renderer.data(model.root.variables, event.data)
            shown["output"] = await renderer.data(model.root.outputs, event.output)
        case events.CaseCancelled() if event.reason:
            shown["note"] = event.reason
        case events.CaseMigrated():
            shown["previous_version"], shown["renamed"] = event.old_version, event.tasks
            if event.reason:
                shown["note"] = event.reason
        case events.CaseRepaired():
            shown["note"] = event.reason
            shown["cancelled"] = [f"{number}{task}" for task in event.cancelled]
            shown["enabled"] = [f"{number}{task}" for task in event.enabled]
            if event.back_to:
                shown["back_to"] = f"{number}{event.back_to}"
        case events.CaseDeadlocked():
            shown["tasks"] = list(event.tasks)
        case events.CaseDataUpdated():
            net = model.nets.get(event.data[1 : event.data.find(">")], model.root)
            shown["instance"] = f"{number}{event.path}"
            shown["data"] = await renderer.data(net.variables, event.data)
            if event.previous:
                shown["previous"] = await renderer.data(net.variables, event.previous)
        case events.TaskPassed():
            shown["instance"], shown["net"] = f"{number}{event.path}", event.net
            shown["tasks"] = [event.task]
            if not model.task(event.net, event.task).decomposition:
                shown["note"] = "empty"
        case events.NetStarted() | events.NetEnded():
            shown["instance"], shown["net"] = f"{number}{event.path}", event.net
            if isinstance(event, events.NetStarted):
                shown["tasks"] = [event.task]
            elif event.cancelled:
                shown["note"] = "cancelled"
        case events.IncidentRaised() | events.IncidentResolved():
            shown["incident"] = show_incident(number, event.incident)
