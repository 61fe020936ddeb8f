"""A case's events in JSON, for its history and for webhooks."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from marina.core import events, items
from marina.core.events import AnyEvent
from marina.core.history import HistoryEvent, author_of, is_untouched
from marina.web.json_encoding import moment
from marina_router.rest.resources import (
    STATUS_NAMES,
    CaseDataRenderer,
    Incident,
    Item,
    SpecificationName,
    Status,
    show_incident,
)
from marina_router.services.people import organisation_of


class EventType(StrEnum):
    """Each is named after its class in `marina.core.events`."""

    CaseScheduled = "case.scheduled"
    CaseStarted = "case.started"
    CaseAdopted = "case.adopted"
    CaseCompleted = "case.completed"
    CaseCancelled = "case.cancelled"
    CaseMigrated = "case.migrated"
    CaseRepaired = "case.repaired"
    CaseSuspended = "case.suspended"
    CaseResumed = "case.resumed"
    CaseDeadlocked = "case.deadlocked"
    CaseDataUpdated = "case.data_updated"
    NetStarted = "net.started"
    NetEnded = "net.ended"
    TaskPassed = "task.passed"
    ItemEnabled = "item.enabled"
    ItemFired = "item.fired"
    ItemChanged = "item.changed"
    ItemCancelled = "item.cancelled"
    ItemAssigned = "item.assigned"
    ItemDataUpdated = "item.data_updated"
    ItemFailed = "item.failed"
    TimerExpired = "item.timer_expired"
    IncidentRaised = "incident.raised"
    IncidentResolved = "incident.resolved"


class Event(TypedDict):
    type: EventType
    case: str
    specification: SpecificationName
    sequence: Annotated[int, Field(description="Rises within a case, not always by one.")]
    at: datetime
    actor: str
    person: NotRequired[Annotated[str, Field(description="The actor's id, which is never reused.")]]
    item: NotRequired[Item]
    old_status: NotRequired[Status]
    data: NotRequired[dict[str, Any]]
    previous: NotRequired[Annotated[dict[str, Any], Field(description="Before a correction.")]]
    output: NotRequired[dict[str, Any]]
    note: NotRequired[str]
    incident: NotRequired[Incident]
    instance: NotRequired[Annotated[str, Field(description="Of a net, such as 7.1.")]]
    net: NotRequired[str]
    tasks: NotRequired[list[str]]
    start_at: NotRequired[datetime]
    previous_version: NotRequired[Annotated[str, Field(description="Before a migration.")]]
    renamed: NotRequired[Annotated[dict[str, str], Field(description="Tasks, by their old id.")]]
    cancelled: NotRequired[Annotated[list[str], Field(description="Tasks, by a repair.")]]
    enabled: NotRequired[Annotated[list[str], Field(description="Tasks, by a repair.")]]
    back_to: NotRequired[Annotated[str, Field(description="The task that a repair went back to.")]]


async def show_event(renderer: CaseDataRenderer, number: int, history_event: HistoryEvent) -> Event:
    event = history_event.event
    actor, person = author_of(history_event)
    if person:
        actor = (await organisation_of(renderer.tenant)).logged_name(actor, person)
    shown: Event = {
        "type": EventType[type(event).__name__],
        "case": str(number),
        "specification": renderer.name,
        "sequence": history_event.sequence,
        "at": moment(history_event.at),
        "actor": actor,
    }
    if person:
        shown["person"] = person
    if isinstance(event, events.ItemEvent):
        await _add_item(shown, renderer, number, event)
        if is_untouched(history_event):
            shown["item"]["started_at"] = shown["item"]["started_by"] = None
            shown["old_status"] = STATUS_NAMES[items.Status.FIRED]
        elif person and event.item.started_by == history_event.actor:
            shown["item"]["started_by"] = actor
    else:
        await _add_case(shown, renderer, number, event)
    return shown


async def _add_item(
    shown: Event, renderer: CaseDataRenderer, number: int, event: events.ItemEvent
) -> None:
    shown["item"] = await renderer.item(number, event.item)
    if isinstance(event, events.ItemFailed):
        shown["note"] = event.reason
    elif isinstance(event, events.ItemDataUpdated) and event.previous:
        shown["previous"] = await renderer.item_data(event.item, event.previous)
    elif isinstance(event, events.ItemChanged):
        shown["old_status"] = STATUS_NAMES[event.old]
        if event.output is not None:
            shown["output"] = await renderer.item_data(event.item, event.output, output=True)
        if event.note:
            shown["note"] = event.note


async def _add_case(shown: Event, renderer: CaseDataRenderer, number: int, event: AnyEvent) -> None:
    model = renderer.model
    match event:
        case events.CaseScheduled():
            shown["start_at"] = moment(event.start_at)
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
