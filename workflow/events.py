"""What has happened to a case. Events are its history and the source of every announcement.

They are stored by class name and position: add fields at the end, with a default.
"""

from msgspec import Struct

from workflow.items import Item, Status
from workflow.views import Incident


class Event(Struct, array_like=True, tag=True):
    pass


class CaseScheduled(Event):
    start_at: int


class CaseStarted(Event):
    data: str
    delayed: bool = False
    observer: str = ""


class CaseAdopted(Event):
    pass


class CaseCompleted(Event):
    output: str  # the root net's output parameters
    data: str = ""  # all its variables
    observer: str = ""


class CaseCancelled(Event):
    observer: str = ""


class CaseSuspended(Event):
    pass


class CaseResumed(Event):
    pass


class CaseDeadlocked(Event):
    tasks: tuple[str, ...]


class CaseDataUpdated(Event):
    path: str
    data: str


class NetStarted(Event):
    """An instance of a composite task has begun."""

    path: str
    net: str
    task: str


class NetEnded(Event):
    path: str
    net: str
    cancelled: bool = False


class TaskPassed(Event):
    """An empty or composite task has ended, which no work item shows."""

    path: str
    net: str
    task: str


class ItemEvent(Event):
    item: Item  # as it is afterwards


class ItemEnabled(ItemEvent):
    again: bool = False  # only announced anew
    rejected: bool = False  # by its service, so it goes to the default worklist


class ItemFired(ItemEvent):
    """An instance waits to be checked out."""


class ItemChanged(ItemEvent):
    """Its status has changed. One that has completed still shows its input as `data`."""

    old: Status
    output: str | None = None
    note: str = ""


class ItemCancelled(ItemEvent):
    """Withdrawn or cut off. When a whole case is cancelled, `item.status` says so."""


class ItemAssigned(ItemEvent):
    """Its holder or its offer has changed, or it is no longer blocked, and its status has not."""


class ItemDataUpdated(ItemEvent):
    pass


class ItemFailed(ItemEvent):
    reason: str


class TimerExpired(ItemEvent):
    pass


class IncidentRaised(Event):
    incident: Incident


class IncidentResolved(Event):
    incident: Incident


AnyEvent = (
    CaseScheduled
    | CaseStarted
    | CaseAdopted
    | CaseCompleted
    | CaseCancelled
    | CaseSuspended
    | CaseResumed
    | CaseDeadlocked
    | CaseDataUpdated
    | NetStarted
    | NetEnded
    | TaskPassed
    | ItemEnabled
    | ItemFired
    | ItemChanged
    | ItemCancelled
    | ItemAssigned
    | ItemDataUpdated
    | ItemFailed
    | TimerExpired
    | IncidentRaised
    | IncidentResolved
)
