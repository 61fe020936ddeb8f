"""A case's events, as its history and webhooks give them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from marina.schemas.fields import Data, Record, doc, one_of
from marina.schemas.incidents import Incident
from marina.schemas.items import Item, MessageAddress, Status
from marina.schemas.specifications import SpecificationName


class EventType(StrEnum):
    """The kinds of event."""

    # Each is named after its class in `marina.core.events`.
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
    FourEyesOverridden = "item.four_eyes_overridden"
    TimerExpired = "item.timer_expired"
    MessageAwaited = "message.awaited"
    MessageReceived = "message.received"
    ErrorThrown = "error.thrown"
    DeadlineReminder = "deadline.reminder"
    DeadlinePassed = "deadline.passed"
    DeadlineMoved = "deadline.moved"
    IncidentRaised = "incident.raised"
    IncidentResolved = "incident.resolved"


class Event(Record, frozen=True):
    type: Annotated[str, Meta(extra_json_schema={"enum": [kind.value for kind in EventType]})]
    case: str
    specification: SpecificationName
    sequence: Annotated[int, doc("Rises within a case, not always by one.")]
    at: datetime
    actor: str
    person: Annotated[str | None, doc("The actor's id, which is never reused.")] = None
    item: Item | None = None
    old_status: Annotated[str, one_of(Status)] | None = None
    data: Data | None = None
    previous: Annotated[Data | None, doc("Before a correction.")] = None
    output: Data | None = None
    note: str | None = None
    incident: Incident | None = None
    instance: Annotated[str | None, doc("Of a net, such as 7.1.")] = None
    net: str | None = None
    tasks: list[str] | None = None
    start_at: datetime | None = None
    previous_version: Annotated[str | None, doc("Before a migration.")] = None
    renamed: Annotated[dict[str, str] | None, doc("Tasks, by their old id.")] = None
    cancelled: Annotated[list[str] | None, doc("Tasks, by a repair.")] = None
    enabled: Annotated[list[str] | None, doc("Tasks, by a repair.")] = None
    back_to: Annotated[str | None, doc("The task that a repair went back to.")] = None
    message: Annotated[MessageAddress | None, doc("That the item has received.")] = None
    sender: Annotated[str | None, doc("The work item that has sent the message.")] = None
    error: Annotated[str | None, doc("A business error's name. Its text is the note.")] = None
    caught_by: Annotated[str | None, doc("The task that has caught the error.")] = None
    due_at: Annotated[datetime | None, doc("Of a deadline. Absent if there is none now.")] = None
    previous_due_at: Annotated[datetime | None, doc("Before a deadline moved.")] = None
    times: Annotated[int | None, doc("How often the deadline has passed, with repeats.")] = None
    escalated_to: Annotated[str | None, doc("The role that is offered the work too.")] = None
