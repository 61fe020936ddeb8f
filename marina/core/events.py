"""What has happened to a case. Events are its history and the source of every announcement.

They are stored by tag and position. A tag never changes, and a new field goes at the end, with a
default.
"""

from typing import TYPE_CHECKING

from msgspec import Struct

from marina.core.items import Item, Status
from marina.core.unions import union_below
from marina.core.views import Incident


class Event(Struct, array_like=True):
    pass


class CaseScheduled(Event, tag="CaseScheduled"):
    start_at: int
    log: str = ""  # what the caller wants in the process log


class CaseStarted(Event, tag="CaseStarted"):
    data: str
    delayed: bool = False
    observer: str = ""
    log: str = ""  # what the caller wants in the process log


class CaseAdopted(Event, tag="CaseAdopted"):
    pass


class CaseCompleted(Event, tag="CaseCompleted"):
    output: str  # the root net's output parameters
    data: str = ""  # all its variables
    observer: str = ""


class CaseCancelled(Event, tag="CaseCancelled"):
    observer: str = ""
    reason: str = ""


class CaseMigrated(Event, tag="CaseMigrated"):
    """The case has moved to another version, which this event and all later ones belong to."""

    old_version: str
    new_version: str
    tasks: dict[str, str]  # the mappings that were given
    variables: dict[str, str]
    reason: str


class CaseRepaired(Event, tag="CaseRepaired"):
    """Tasks were cancelled or enabled by hand. Each has its net's path in front: `.1:Check`."""

    reason: str
    cancelled: tuple[str, ...]
    enabled: tuple[str, ...]
    back_to: str


class CaseSuspended(Event, tag="CaseSuspended"):
    pass


class CaseResumed(Event, tag="CaseResumed"):
    pass


class CaseDeadlocked(Event, tag="CaseDeadlocked"):
    tasks: tuple[str, ...]


class CaseDataUpdated(Event, tag="CaseDataUpdated"):
    path: str
    data: str
    previous: str = ""  # the same variables before; empty in what 0.1.0 stored


class NetStarted(Event, tag="NetStarted"):
    """An instance of a composite task has begun."""

    path: str
    net: str
    task: str


class NetEnded(Event, tag="NetEnded"):
    path: str
    net: str
    cancelled: bool = False


class TaskPassed(Event, tag="TaskPassed"):
    """An empty or composite task has ended, which no work item shows."""

    path: str
    net: str
    task: str


class ItemEvent(Event):
    item: Item  # as it is afterwards


class ItemEnabled(ItemEvent, tag="ItemEnabled"):
    again: bool = False  # only announced anew
    rejected: bool = False  # by its service, so it goes to the default worklist


class ItemFired(ItemEvent, tag="ItemFired"):
    """An instance waits to be checked out."""


class ItemChanged(ItemEvent, tag="ItemChanged"):
    """An item's status has changed. One that has completed still shows its input as `data`."""

    old: Status
    output: str | None = None
    note: str = ""
    log: str = ""  # what whoever starts it wants in the process log


class ItemCancelled(ItemEvent, tag="ItemCancelled"):
    """An item was withdrawn or cancelled. `item.status` shows if its whole case was."""


class ItemAssigned(ItemEvent, tag="ItemAssigned"):
    """An item's holder or offer has changed, or it is no longer blocked. Its status is the same."""


class ItemDataUpdated(ItemEvent, tag="ItemDataUpdated"):
    previous: str = ""  # its data before; empty in what 0.1.0 stored


class ItemFailed(ItemEvent, tag="ItemFailed"):
    reason: str


class TimerExpired(ItemEvent, tag="TimerExpired"):
    pass


class MessageAwaited(ItemEvent, tag="MessageAwaited"):
    """The item has begun to wait for the name and key in its `awaits`."""


class MessageReceived(ItemEvent, tag="MessageReceived"):
    name: str
    key: str
    sender: str = ""  # the global id of the item that has sent it


class ErrorThrown(ItemEvent, tag="ErrorThrown"):
    error: str
    message: str
    caught_by: str = ""  # the item's own task, a composite task above it, or none


class FourEyesOverridden(ItemEvent, tag="FourEyesOverridden"):
    """A caller who names nobody ends this item, although its task is under four eyes."""


class DeadlineEvent(Event):
    subject: str  # a task with its net's path in front, or empty for the case
    item: Item | None  # of an atomic task, without its data
    due_at: int


class DeadlineReminder(DeadlineEvent, tag="DeadlineReminder"):
    pass


class DeadlinePassed(DeadlineEvent, tag="DeadlinePassed"):
    times: int  # above 1 for a repeat
    escalated_to: str


class DeadlineMoved(DeadlineEvent, tag="DeadlineMoved"):
    """A due time has changed. Either time is 0 if there is none, or the clock stands still."""

    previous: int


class IncidentRaised(Event, tag="IncidentRaised"):
    incident: Incident


class IncidentResolved(Event, tag="IncidentResolved"):
    incident: Incident


if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = union_below(Event)
