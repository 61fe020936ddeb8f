"""Which of a tenant's destinations hear of an event."""

from collections import defaultdict

from marina.core import events
from marina.core.audiences import is_only_offered
from marina.core.automation.codelets import concerns_other_cases
from marina.core.events import AnyEvent
from marina.core.items import FINISHED, Item, Status
from marina.core.model import Specification
from marina.store.destinations import RELATED_CASES, WORKLIST, Kind
from marina.store.recipients import Recipients
from marina.store.tenants import TenantRecord

_TO_ITS_SERVICE = (events.ItemEnabled, events.ItemCancelled, events.TimerExpired)
_TO_ALL_SERVICES = (
    events.ItemFired,
    events.ItemChanged,
    events.CaseStarted,
    events.CaseCompleted,
    events.CaseCancelled,
    events.CaseSuspended,
    events.CaseResumed,
    events.CaseDeadlocked,
)
_TO_LISTENERS = (
    events.CaseStarted,
    events.CaseCompleted,
    events.CaseCancelled,
    events.TimerExpired,
)
_SUSPENDED = Status.SUSPENDED  # an enum's member is slow to look up


class Subscriptions:
    def __init__(self, tenant: TenantRecord) -> None:
        self.tenant = tenant
        self._ids = {destination.id for destination in tenant.destinations}
        self._by_event: dict[type, list[int]] = defaultdict(list)
        self._services: dict[str, int] = {}
        self._listeners: list[int] = []
        self.recipients = Recipients(tenant)
        worklist = self.recipients.default_worklist
        self.default_worklist = worklist.id if worklist else 0
        for destination in tenant.destinations:
            wanted: tuple[type, ...]
            if destination.kind is Kind.SERVICE:
                wanted = _TO_ALL_SERVICES
                self._services[destination.url] = destination.id
            elif destination.kind is Kind.LISTENER:
                wanted = _TO_LISTENERS
                self._listeners.append(destination.id)
            elif destination.disabled_at:
                wanted = ()
            else:
                wanted = tuple(getattr(events, name) for name in destination.events)
            for kind in wanted:
                self._by_event[kind].append(destination.id)

    def exists(self, destination_id: int) -> bool:
        return destination_id < 0 or destination_id in self._ids

    def destinations(self, specification: Specification, event: AnyEvent) -> list[int]:
        found = self._by_event[type(event)]
        if concerns_other_cases(specification, event):
            found = [RELATED_CASES, *found]
        if not self.default_worklist and _is_resumed(event) and _starts_work(specification):
            found = [WORKLIST, *found]
        if type(event) is events.ItemChanged and not self._listeners:  # as most events are
            return found
        if type(event) is events.DeadlinePassed and event.escalated_to:
            return [WORKLIST, *found]
        if self._listeners and _concerns_listeners(event):
            found = found + self._listeners
        if isinstance(event, _TO_ITS_SERVICE) and event.item.status is not Status.CANCELLED_BY_CASE:
            owner = self.owner(specification, event.item)
            if type(event) is events.ItemEnabled:
                owner = self.default_worklist if event.rejected else owner
                return [owner, *found] if owner else found
            return [owner, *found] if owner > 0 else found
        if type(event) is events.CaseCompleted and (observer := self._services.get(event.observer)):
            others = set(self._services.values()) - {observer}
            return [one for one in found if one not in others]
        return found

    def owner(self, specification: Specification, item: Item) -> int:
        """The service that gets an item, the built-in worklist if it has to offer it, or 0."""
        task = specification.task(item.net, item.task)
        if service := self.recipients.service_for(specification, task):
            return service.id
        if item.offered and task.resourcing and is_only_offered(task.resourcing):
            return 0
        return WORKLIST if self.recipients.is_offered(specification, task) else 0


def _is_resumed(event: AnyEvent) -> bool:
    if type(event) is events.ItemChanged:
        return event.old is _SUSPENDED and event.item.status is Status.ENABLED
    return type(event) is events.CaseResumed


def _starts_work(specification: Specification) -> bool:
    """Whether any task is started by the system, which the worklist must redo after a resume."""
    tasks = (task for net in specification.nets.values() for task in net.tasks.values())
    return any(task.resourcing and task.resourcing.system_starts for task in tasks)


def _concerns_listeners(event: AnyEvent) -> bool:
    """Whether Interface X hears of an item's event: it is enabled, rejected or checked in."""
    if type(event) is events.ItemEnabled:
        return event.rejected or not event.again
    return type(event) is events.ItemChanged and event.item.status in FINISHED
